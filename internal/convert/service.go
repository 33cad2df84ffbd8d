package convert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/sandform/sandform/internal/providers"
)

// service is one Compose service on its way to a service or job block.
type service struct {
	*block
	spec        *node
	name, label string // Compose's, and the block's
	isJob       bool
	hasCheck    bool
	hasEgress   bool
	manyCopies  bool
	// enabled is the condition on var.profiles; empty for a service without profiles.
	enabled string
	image   string   // the expression
	aliases []string // with placeholders
	needs   map[string]*node
}

func (c *converter) declareServices(specs map[string]*node, order []string) {
	if len(specs) == 0 {
		c.fail("services", "the Compose file has none")
	}
	names := sortedKeys(specs)
	position := func(name string) uint { return uint(slices.Index(order, name)) } // included ones come last
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(position(a), position(b)) })
	var labels namespace
	labels.declare(names)
	for _, name := range names {
		spec := specs[name]
		s := &service{block: c.newBlock(spec.path, ""), spec: spec, name: name, label: labels.names[name], needs: spec.children("depends_on")}
		s.hasCheck = spec.child("healthcheck").has("test")
		c.services = append(c.services, s)
	}
	for _, s := range c.services {
		s.findNeeds()
	}
	c.declareProfiles()
	c.declareImages()
}

func (c *converter) serviceNamed(name string) *service {
	if at := slices.IndexFunc(c.services, func(s *service) bool { return s.name == name }); at >= 0 {
		return c.services[at]
	}
	return nil
}

// findNeeds makes a job of what the service waits to see finished, and turns its links into aliases.
func (s *service) findNeeds() {
	for _, link := range s.spec.texts("links") {
		name, alias, renamed := strings.Cut(link, ":")
		if s.needs[name] == nil {
			s.needs[name] = &node{}
		}
		if target := s.serviceNamed(name); target != nil && renamed {
			target.aliases = append(target.aliases, alias)
		}
	}
	for _, name := range sortedKeys(s.needs) {
		target := s.serviceNamed(name)
		if target == nil {
			s.fail(s.path, "it depends on %q, which is not a service", name)
			delete(s.needs, name)
		} else if s.needs[name].values["condition"] == "service_completed_successfully" {
			target.isJob = true
		}
	}
}

func (c *converter) declareProfiles() {
	var reference string
	for _, s := range c.services {
		var tests []string
		for _, profile := range s.spec.texts("profiles") {
			if reference == "" {
				active := strings.FieldsFunc(c.variables.dotenv["COMPOSE_PROFILES"], func(r rune) bool { return r == ',' || r == ' ' })
				reference = c.addVariable("profiles", "The Compose profiles to turn on", "list(string)", list(each(active, quote)))
			}
			tests = append(tests, fmt.Sprintf("contains(%s, %s)", reference, c.expr(profile)))
		}
		s.enabled = strings.Join(tests, " || ")
	}
}

func (s *service) reference() string {
	if s.isJob {
		return "job." + s.label
	}
	return "service." + s.label
}

func (s *service) convert() {
	kind, _, _ := strings.Cut(s.reference(), ".")
	s.header = kind + " " + quote(s.label)
	s.convertCount()
	s.set("image", s.image)
	s.convertProcess()
	s.convertRestart()
	s.convertIsolation()
	s.convertNetworks()
	s.convertNeeds()
	s.convertLimits()
	s.convertEnvironment()
	s.convertPorts()
	s.convertMounts()
	s.convertFiles()
	s.convertHealthcheck()
	s.leave(s.spec)
}

func (s *service) convertCount() {
	deploy := s.spec.child("deploy")
	deploy.takeIf("mode", "replicated")
	scale, _ := s.spec.text("scale")
	replicas, _ := deploy.text("replicas")
	count := cmp.Or(replicas, scale, "1")
	s.manyCopies = count != "1" && count != "0"
	if s.enabled != "" {
		s.set("count", fmt.Sprintf("%s ? %s : 0", s.enabled, s.number(count)))
	} else if count != "1" {
		s.set("count", s.number(count))
	}
}

// carry copies a setting that differs in name at most.
func (b *block) carry(from *node, key, name string, spell func(string) string) {
	if text, _ := from.text(key); text != "" {
		b.set(name, spell(text))
	}
}

func (b *block) carryList(from *node, key, name string) {
	if texts := from.texts(key); len(texts) > 0 {
		b.set(name, list(each(texts, b.expr)))
	}
}

func each(texts []string, spell func(string) string) []string {
	exprs := make([]string, len(texts))
	for i, text := range texts {
		exprs[i] = spell(text)
	}
	return exprs
}

// number leaves the quotes off where HCL can read it, which takes digits on both sides of a point.
func (c *converter) number(text string) string {
	digits := strings.TrimPrefix(text, "-")
	if _, err := strconv.ParseFloat(text, 64); err == nil && strings.Trim(digits, "0123456789.") == "" && strings.Trim(digits, ".") == digits {
		return text
	}
	return c.expr(text)
}

func isTrue(text string) bool {
	return slices.Contains([]string{"true", "yes", "on", "y"}, strings.ToLower(text))
}

func (c *converter) boolean(text string) string {
	if isHeld(text) {
		return c.expr(text)
	}
	return strconv.FormatBool(isTrue(text))
}

func (s *service) convertProcess() {
	for _, policy := range []string{providers.PullAlways, providers.PullNever} {
		if !strings.HasPrefix(s.image, "image.") && s.spec.takeIf("pull_policy", policy) {
			s.set("pull", quote(policy))
		}
	}
	s.spec.takeIf("pull_policy", providers.PullMissing, "if_not_present", "build")
	s.carry(s.spec, "platform", "platform", s.expr)
	s.convertCommand("entrypoint")
	s.convertCommand("command")
	s.carry(s.spec, "user", "user", s.expr)
	s.carry(s.spec, "working_dir", "workdir", s.expr)
	s.carry(s.spec, "hostname", "hostname", s.expr)
	for _, key := range []string{"init", "tty", "stdin_open"} {
		s.carry(s.spec, key, key, s.boolean)
	}
	s.carry(s.spec, "stop_signal", "stop_signal", s.expr)
	s.carry(s.spec, "stop_grace_period", "stop_timeout", s.duration)
}

func (s *service) convertCommand(key string) {
	line, isLine := s.spec.values[key].(string)
	if !s.spec.has(key) {
		return
	}
	words := s.spec.texts(key)
	if isLine {
		parser := shellwords.NewParser() // the one that Compose uses
		var err error
		switch words, err = parser.Parse(line); {
		case err != nil:
			s.fail(s.spec.at(key), "%q can't be split into words", original(line))
		case parser.Position >= 0:
			s.note(key, fmt.Sprintf(`Compose runs no shell, and ignores the rest of %q from its first operator on; so does this`, original(line)))
		case isHeld(line) && !strings.ContainsAny(line, "\\`("): // a variable may hold several words
			s.set(key, s.privateExpr(strings.TrimSpace(line)))
			return
		}
	}
	s.set(key, s.command(words))
}

// command gives a script in the last word a heredoc.
func (c *converter) command(words []string) string {
	exprs := each(words, c.privateExpr)
	if last := len(words) - 1; last >= 0 && len(strings.Join(exprs[:last], ", ")) < lineWidth-20 {
		if script, fits := heredoc(words[last]); fits {
			exprs[last] = script + "\n"
		}
	}
	return list(exprs)
}

func (s *service) convertRestart() {
	restart, _ := s.spec.text("restart")
	if policy := s.spec.child("deploy").child("restart_policy"); len(policy.values) > 0 {
		condition, _ := policy.text("condition")
		restart = cmp.Or(map[string]string{"none": "no", "any": "always"}[condition], condition, "always")
		if policy.has("max_attempts") && restart == "on-failure" {
			restart += ":" + scalar(policy.take("max_attempts"))
		}
	}
	tries, limited := strings.CutPrefix(restart, "on-failure:")
	switch stays := restart == "no" || restart == "false"; {
	case restart == "" || stays && s.isJob:
	case stays:
		s.set("restart", `"no"`)
		if !s.hasCheck && !s.spec.has("ports") {
			s.note("", `if this runs once and exits, make it a job: a service that exits fails the apply`)
			s.standAlone()
		}
	case !s.isJob:
		s.set("restart", s.expr(restart))
	case limited:
		s.set("retries", s.number(tries))
	default:
		s.note("restart", fmt.Sprintf("a job is not restarted without end (%s), so it gets 3 retries", restart))
		s.set("retries", "3")
	}
}

func (s *service) convertIsolation() {
	for _, key := range []string{"read_only", "privileged"} {
		s.carry(s.spec, key, key, s.boolean)
	}
	s.carryList(s.spec, "cap_add", "cap_add")
	s.carryList(s.spec, "cap_drop", "cap_drop")
	if options := s.spec.texts("security_opt"); len(options) > 0 {
		s.set("security_opt", list(each(options, s.securityOption)))
	}
	s.carry(s.spec, "runtime", "runtime", s.expr)
	s.convertDevices()
	s.setPairs("sysctls", s.spec.pairs("sysctls"), true)
}

func (s *service) securityOption(option string) string {
	path, isSeccomp := strings.CutPrefix(strings.Replace(option, "seccomp:", "seccomp=", 1), "seccomp=")
	if !isSeccomp || path == "unconfined" || path == "builtin" || strings.HasPrefix(path, "{") {
		return s.expr(option)
	}
	expr := s.hostPath(s.block, "security_opt", path, s.label+"_seccomp")
	if inner, quoted := strings.CutPrefix(expr, `"`); quoted {
		return `"seccomp=` + inner
	}
	return `"seccomp=${` + expr + `}"`
}

func (s *service) convertDevices() {
	var devices []string
	for _, device := range s.spec.items("devices") {
		source := scalar(device.values["source"])
		if !strings.HasPrefix(source, "/") && !isHeld(source) {
			s.leave(device)
			continue
		}
		target, permissions := cmp.Or(scalar(device.values["target"]), source), cmp.Or(scalar(device.values["permissions"]), "rwm")
		if permissions != "rwm" {
			source += ":" + target + ":" + permissions
		} else if target != source {
			source += ":" + target
		}
		devices = append(devices, s.expr(source))
	}
	if len(devices) > 0 {
		s.set("devices", list(devices))
	}
}

func (s *service) convertNeeds() {
	var references []string
	for _, name := range sortedKeys(s.needs) {
		need, target := s.needs[name], s.serviceNamed(name)
		references = append(references, target.reference())
		condition, _ := need.text("condition")
		switch {
		case target.isJob && condition != "service_completed_successfully":
			s.note("depends_on", fmt.Sprintf("this now waits for %s to finish, not only to start", name))
		case !target.isJob && target.hasCheck && condition != "service_healthy":
			s.note("depends_on", fmt.Sprintf("this now waits for %s to be ready, not only to start", name))
		}
		need.takeIf("required", "true")
		need.takeIf("restart", "false")
		s.leave(need)
	}
	if len(references) > 0 {
		s.set("depends_on", list(references))
	}
}

func (s *service) convertEnvironment() {
	var files []string
	optional := false
	for _, file := range s.spec.items("env_file") {
		path, _ := file.text("path")
		if required, set := file.text("required"); !set || isTrue(required) {
			files = append(files, s.hostPath(s.block, "env_file", path, s.label+"_env_file"))
		} else {
			files, optional = append(files, fmt.Sprintf(`fileexists(%s) ? %[1]s : ""`, s.expr(s.rebase(path)))), true
		}
		s.leave(file)
	}
	if optional {
		s.set("env_files", "compact("+list(files)+")")
	} else if len(files) > 0 {
		s.set("env_files", list(files))
	}
	s.setPairs("env", s.spec.pairs("environment"), false)
	s.setPairs("labels", slices.DeleteFunc(withValues(s.spec.pairs("labels")), func(label pair) bool {
		reserved := strings.HasPrefix(strings.ToLower(label.name), providers.LabelPrefix)
		if reserved {
			s.note("labels", fmt.Sprintf("%s is left out, since sandform reserves that prefix", label.name))
		}
		return reserved
	}), true)
}

// withValues makes bare entries empty, for the settings that Compose does not fill from its environment.
func withValues(pairs []pair) []pair {
	for i := range pairs {
		pairs[i].bare = false
	}
	return pairs
}

func (b *block) setPairs(name string, pairs []pair, shown bool) {
	var entries []string
	for _, p := range pairs {
		switch {
		case !p.bare:
			entries = append(entries, b.key(p.name)+" = "+b.variables.expr(release(p.value), shown))
		case leadingName(p.name) == p.name && p.name != "":
			entries = append(entries, b.key(p.name)+" = "+b.passedOn(p.name, shown))
		default:
			b.note(name, fmt.Sprintf("%s is left out, since it has no value and can't name a variable", p.name))
		}
	}
	if len(entries) > 0 {
		b.set(name, object(entries))
	}
}

// key spells the key of a map, without quotes where HCL reads it as plain text.
func (c *converter) key(name string) string {
	switch {
	case isHeld(name):
		return "(" + c.expr(name) + ")"
	case name != "" && leadingName(name) == name && !slices.Contains([]string{"for", "null", "true", "false"}, name):
		return name
	default:
		return quote(name)
	}
}
