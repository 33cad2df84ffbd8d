package providers

// SettingType is the type of a provider block's attribute.
type SettingType int

// The types of a provider setting.
const (
	SettingString  SettingType = iota
	SettingPath                // a string, made absolute against its file
	SettingBool                // true or false
	SettingMap                 // a map of strings
	SettingMapList             // a list of maps of strings
)

// SettingSchema declares one attribute of a provider block.
type SettingSchema struct {
	Name        string
	Type        SettingType
	Description string
}

// Setting is the value of one attribute; the field of its type is set.
type Setting struct {
	String  string              `json:"string,omitempty"`
	Bool    bool                `json:"bool,omitempty"`
	Map     map[string]string   `json:"map,omitempty"`
	MapList []map[string]string `json:"map_list,omitempty"`
}

// Settings are a provider block's attributes by name. They are kept in state, so none may be sensitive.
type Settings map[string]Setting
