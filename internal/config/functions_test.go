package config

import (
	"testing"

	ctyjson "github.com/zclconf/go-cty/cty/json"
)

// The functions are tested here, where they have the disk that a configuration gives them.
func functionProject(t *testing.T, expr string) Options {
	return project(t, "output \"o\" {\nvalue = "+expr+"\n}", "d/a.txt", "hello", "d/e/b.txt", "", "d/binary", "\xff",
		"page.tpl", `%{ for n in ns ~}${upper(n)}${templatefile("d/a.txt", {})};%{ endfor ~}`, "loop.tpl", `${templatefile("loop.tpl", {})}`)
}

func TestFunctions(t *testing.T) {
	for expr, want := range map[string]string{
		`[length("né"), length([1]), length({a = 1, b = 2}), length(toset([1, 1]))]`:                 `[2,1,2,1]`,
		`[element(["a", "b"], 3), element(tolist(["a", "b"]), -1), length([[1]]...)]`:                `["b","b",1]`,
		`[lookup({a = 1}, "a"), lookup(tomap({a = 1}), "b", 2), lookup({}, "b", null)]`:              `[1,2,null]`,
		`[coalesce("", null, "a"), coalesce(null, 1, "b"), one([]), one(toset(["a"]))]`:              `["a","1",null,"a"]`,
		`[alltrue([]), alltrue([true, null]), anytrue(["true"]), anytrue([])]`:                       `[true,false,true,false]`,
		`[index(["a", "b"], "b"), sum([1, "2.5"])]`:                                                  `[1,3.5]`,
		`matchkeys(["i1", "i2", "i3"], ["w", "e", "e"], ["e"])`:                                      `["i2","i3"]`,
		`transpose({a = ["1", "2"], b = ["2"]})`:                                                     `{"1":["a"],"2":["a","b"]}`,
		`[replace("a.b", ".", "-"), replace("ab12", "/([0-9]+)/", "($1)")]`:                          `["a-b","ab(12)"]`,
		`[startswith("ab", "a"), endswith("ab", "a"), strcontains("ab", "b")]`:                       `[true,false,true]`,
		`[basename("a/b.c"), dirname("a/b.c"), urlencode("a b/é")]`:                                  `["b.c","a","a+b%2F%C3%A9"]`,
		`[base64encode("hello"), base64decode("aGVsbG8=")]`:                                          `["aGVsbG8=","hello"]`,
		`[textencodebase64("Hi", "UTF-16LE"), textdecodebase64("6Q==", "ISO-8859-1")]`:               `["SABpAA==","é"]`,
		`startswith(base64gzip("a"), "H4sI")`:                                                        `true`,
		`[md5("hello"), filesha1("d/a.txt")]`:                                                        `["5d41402abc4b2a76b9719d911017c592","aaf4c61ddcc5e8a2dabede0f3b482cd9aea9434d"]`,
		`base64sha256("hello")`:                                                                      `"LPJNul+wow4m6DsqxbninhsWHlwfp0JecwQzYpOLmCQ="`,
		`uuidv5("dns", "www.example.com")`:                                                           `"2ed6657d-e927-568b-95e1-2665a8aea6a2"`,
		`yamldecode(yamlencode({a = [1]}))`:                                                          `{"a":[1]}`,
		`[cidrsubnet("10.0.0.0/16", 8, 2), cidrhost("10.0.2.0/24", -2), cidrnetmask("10.0.0.0/12")]`: `["10.0.2.0/24","10.0.2.254","255.240.0.0"]`,
		`[file("d/a.txt"), filebase64("d/binary"), fileexists("d/a.txt"), fileexists("d/a.txt/x")]`:  `["hello","/w==",true,false]`,
		`[fileset("d", "**/*.txt"), fileset("d/e", "../{a,z}.txt"), fileset("absent", "*")]`:         `[["a.txt","e/b.txt"],["../a.txt"],[]]`,
		`[templatefile("page.tpl", {ns = ["a", "b"]}), templatestring("$${n + 1}", {n = 1})]`:        `["Ahello;Bhello;",2]`,
		`[try(tonumber("a"), 0), can(file("absent")), issensitive(lookup(sensitive({a = 1}), "a"))]`: `[0,false,true]`,
	} {
		output := resolve(t, functionProject(t, expr)).Outputs(nil)[0]
		must(t, output.Err)
		got, err := ctyjson.SimpleJSONValue{Value: output.Value}.MarshalJSON()
		must(t, err)
		equal(t, string(got), want)
	}
}

func TestFunctionMistakes(t *testing.T) {
	for expr, want := range map[string]string{
		`length(1)`:                        "must be a string, a collection",
		`length(null)`:                     "must not be null",
		`length(nothing)`:                  "Nothing is named",
		`element([], 0)`:                   "empty",
		`lookup({}, "a")`:                  `no key "a"`,
		`coalesce("")`:                     "null or empty",
		`one([1, 2])`:                      "at most one",
		`sum([])`:                          "at least one number",
		`base64decode("/w==")`:             "not UTF-8",
		`file("d/binary")`:                 "use filebase64",
		`file("d")`:                        "not a regular file",
		`fileset(".", "[")`:                "pattern",
		`templatefile("page.tpl", {})`:     "page.tpl:1",
		`templatefile("loop.tpl", {})`:     "nested more than",
		`cidrsubnet("10.0.0.0/30", 8, 0)`:  "address space",
		`textencodebase64("a", "nothing")`: "IANA",
	} {
		contains(t, mistakes(t, functionProject(t, expr)).Error(), want)
	}
}
