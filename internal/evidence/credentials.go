package evidence

import (
	"regexp"
	"strings"

	"sanmon.dev/sanmon/internal/lazyregexp"
)

var (
	// tokens match a credential by its form, after the context that is kept.
	tokens = []func() *regexp.Regexp{
		lazyregexp.New(`(?s)()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)`),
		lazyregexp.New(`()\b(?:eyJ[\w-]{8,}\.[\w-]+\.[\w-]*|(?:gh[pousr]_|github_pat_|glpat-|xox[a-z]-|sk-|sk_live_|AIza|hvs\.|sha256~)[\w-]{16,}|A[KS]IA[A-Z0-9]{16})`),
		lazyregexp.New(`(?i)(\bbearer )[\w.~+/=-]{8,}`),
	}
	userInfo = lazyregexp.New(`(://)[^/\s:@]*:[^/\s@]+@`)

	wordStart = lazyregexp.New(`([a-z])([A-Z])|[.-]`)
	// credentialName and descriptiveName are matched against a name in snake case.
	credentialName = lazyregexp.New(`(?:pass(?:word|wd|phrase)|token|secret|credential|(?:api|access|private|secret|client|account|license|master|signing|encryption)_?key)s?(?:\d|_|$)` +
		`|_pass(?:_|$)|(?:^|_)(?:pwd|authorization|auth|cookie)$`)
	// descriptiveName tells where a credential is or how it is used, as secretName and TOKEN_FILE do.
	descriptiveName = lazyregexp.New(`(?:^|_)(?:name|namespace|ref|file|path|dir|kind|class|type|mode|policy|audience|seconds|ttl|length|port|enabled)s?$`)
	// privateName has a user's name as its text, or a password: a number under pass is a count.
	privateName = lazyregexp.New(`(?i)(?:user_?name|(?:ed|[./_-])[_-]?by|creator|requester|(?:^|[./_-])(?:user|author|modifier|pass))$`)

	// setting is a name in a text, and what leads from it to its value: in YAML, JSON, XML, a query, a header, a command or a list of variables.
	setting = lazyregexp.New(`(?i)([\w.-]*(?:pass|pwd|token|secret|credential|key|auth|cookie)[\w.-]*)` +
		`(\\?["']?,?\s*\\?["']?value\\?["']?:[ \t]*|\\?["'][ \t]*:[ \t]*|["']?[ \t]*=[ \t]*|:(?:[ \t]+|(?m:\r?$))|[> ])(?:(?:bearer|basic|token) )?`)
	settingValue = lazyregexp.New(`^(?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|\\"(.*?)\\"|(\{[^{}]*\}|\[[^\[\]]*\]|[^\s"'&,;<={}\[\]][^\s"'&,;<}]*))`)
	prose        = lazyregexp.New(`^\pL+ \pL`)
)

// privacy is how much of a value is hidden because of its name.
type privacy int

const (
	public privacy = iota
	// private hides a text, and the name in an object.
	private
	// confidential hides texts and numbers at any depth.
	confidential
)

// privacyOf judges a field, an annotation, a variable or a flag, which lies within a value of some privacy.
func privacyOf(name string, within privacy) privacy {
	// The domain of an annotation says whose it is, not what it holds.
	words := strings.ToLower(wordStart().ReplaceAllString(name[strings.LastIndex(name, "/")+1:], "${1}_${2}"))
	switch {
	case (within == confidential || credentialName().MatchString(words)) && !descriptiveName().MatchString(words):
		return confidential
	case privateName().MatchString(name), within == private && name == "name":
		return private
	default:
		return public
	}
}

func isSwitch(text string) bool { return text == "" || text == "true" || text == "false" }

// hideCredentials puts mark in the place of what has the form of a credential, or follows the name of one.
func hideCredentials(text, mark string) string {
	text = userInfo().ReplaceAllString(text, "${1}")
	for _, pattern := range tokens {
		text = pattern().ReplaceAllString(text, "${1}"+mark)
	}
	var clean strings.Builder
	done, isFile := 0, strings.Contains(text, "\n")
	for _, at := range setting().FindAllStringSubmatchIndex(text, -1) {
		name, link, rest := text[at[2]:at[3]], text[at[4]:at[5]], text[at[1]:]
		if at[0] < done || strings.HasPrefix(rest, "=") || privacyOf(name, public) != confidential && !strings.EqualFold(name, "pass") {
			continue
		}
		margin := text[strings.LastIndex(text[:at[0]], "\n")+1 : at[0]]
		from, to := valueIn(rest, link)
		// In a file, a value without quotes fills its line, and in YAML the lines below it too.
		if isFile && from == 0 && strings.Trim(margin, " \t-") == "" && strings.ContainsAny(link, ":=") {
			to = blockEnd(rest, len(margin))
		}
		if isSwitch(strings.TrimSpace(rest[from:to])) {
			continue
		}
		clean.WriteString(text[done : at[1]+from])
		switch done = at[1] + to; {
		case from == 0 && strings.HasPrefix(link, `"`) && at[5] == at[1]:
			clean.WriteString(`"` + mark + `"`)
		case strings.TrimSuffix(link, "\r") == ":":
			clean.WriteString(" " + mark)
		default:
			clean.WriteString(mark)
		}
	}
	return clean.String() + text[done:]
}

// valueIn returns the value that text starts with, within its quotes. It is empty if a sentence goes on, as after "no-token: ".
func valueIn(text, link string) (from, to int) {
	at := settingValue().FindStringSubmatchIndex(text)
	for i := 2; i < len(at); i += 2 {
		if at[i] >= 0 {
			from, to = at[i], at[i+1]
		}
	}
	if link == " " && (to-from < 6 || !strings.ContainsAny(text[from:to], "0123456789")) || link == ": " && prose().MatchString(text) {
		return 0, 0
	}
	return from, to
}

// blockEnd returns the end of text's first line, or of the last that follows it with more than indent spaces.
func blockEnd(text string, indent int) (end int) {
	next := 0
	for line := range strings.Lines(text) {
		content := strings.TrimRight(line, "\r\n")
		depth := len(content) - len(strings.TrimLeft(content, " "))
		// A list may be as far in as its key.
		if next == 0 || depth > indent || depth == indent && strings.HasPrefix(content[depth:], "- ") {
			end = next + len(content)
		} else if content != "" {
			break
		}
		next += len(line)
	}
	return end
}
