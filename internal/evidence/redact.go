package evidence

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube/secret"
	"sanmon.dev/sanmon/internal/lazyregexp"
)

const (
	hidden = "[redacted]"
	// placeholder is valid in a name, in a label and as base64, so that a redacted object can still be decided.
	placeholder = "redacted"
	// maxSecretBytes keeps archives, such as Helm's releases, out of memory. No message is that long.
	maxSecretBytes = 16 << 10
)

var (
	address        = lazyregexp.New(`[\pL\pN._%+-]+(@(?:[\pL\pN-]+\.)+\pL{2,})`)
	serviceAccount = lazyregexp.New(`system:serviceaccount:[a-z0-9-]+:[a-z0-9.-]*[a-z0-9]`)
)

// Redactor hides e-mail addresses and what looks like a token, and the user names and Secret data that it
// has been shown. It must learn all of them before its first use. The nil Redactor hides nothing.
type Redactor struct {
	users, secrets map[string]bool
	// The longest come first, so that none is hidden only in part.
	sortedUsers, sortedSecrets []string
}

// NewRedactor returns one that has learned nothing yet.
func NewRedactor() *Redactor { return &Redactor{users: map[string]bool{}, secrets: map[string]bool{}} }

// LearnUser adds a user's name, also without the prefix or the domain that an identity provider gives it.
func (r *Redactor) LearnUser(name string) {
	if r == nil || name == "" || r.users[name] {
		return
	}
	r.users[name] = true
	short, _, _ := strings.Cut(name[strings.LastIndexAny(name, `:/#\`)+1:], "@")
	if len(short) > 2 && !strings.HasPrefix(name, "system:") {
		r.users[short] = true
	}
}

// Learn adds the data of object, if it is a Secret.
func (r *Redactor) Learn(object doc.Object) {
	if r != nil && object["kind"] == "Secret" {
		r.learnData(object)
	}
}

func (r *Redactor) learnData(object doc.Object) {
	for _, text := range secret.Spellings(object) {
		if len(text) <= maxSecretBytes {
			r.secrets[text] = true
		}
	}
}

// Text returns text with all of that hidden.
func (r *Redactor) Text(text string) string { return r.replace(text, hidden, hidden) }

func (r *Redactor) replace(text, mark, addressMark string) string {
	if r == nil || text == "" {
		return text
	}
	if len(r.sortedUsers) != len(r.users) || len(r.sortedSecrets) != len(r.secrets) {
		r.sortedUsers, r.sortedSecrets = longestFirst(r.users), longestFirst(r.secrets)
	}
	for _, spelling := range r.sortedSecrets {
		text = strings.ReplaceAll(text, spelling, mark)
	}
	text = serviceAccount().ReplaceAllString(address().ReplaceAllString(hideCredentials(text, mark), addressMark), mark)
	for _, user := range r.sortedUsers {
		text = replaceWord(text, user, mark)
	}
	return text
}

func longestFirst(set map[string]bool) []string {
	return slices.SortedFunc(maps.Keys(set), func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
}

// replaceWord leaves word alone within a longer one, as admin is in administration.
func replaceWord(text, word, mark string) string {
	inWord := func(r rune, _ int) bool { return unicode.IsLetter(r) || unicode.IsDigit(r) }
	for from := 0; ; {
		i := strings.Index(text[from:], word)
		if i < 0 {
			return text
		}
		before, after := text[:from+i], text[from+i+len(word):]
		if inWord(utf8.DecodeLastRuneInString(before)) || inWord(utf8.DecodeRuneInString(after)) {
			from += i + 1
		} else {
			text, from = before+mark+after, len(before)+len(mark)
		}
	}
}

// Export returns record as it may leave the cluster, with the version of its format.
func (r *Redactor) Export(record Record) Record {
	record.Version, record.Findings = Version, nil
	if r == nil {
		return record
	}
	// Audit policies leave out the bodies of Secrets, so there is no telling which words are its data.
	if record.Resource.Kind == "Secret" && record.Message != "" {
		record.Message = hidden
	}
	if record.User != "" {
		record.User = hidden
	}
	record.Message = r.Text(record.Message)
	if r.Text(string(record.Reason)) != string(record.Reason) {
		record.Reason = ""
	}
	record.Resource.Namespace, record.Resource.Name = r.Text(record.Resource.Namespace), r.Text(record.Resource.Name)
	return record
}

// Object returns a copy of object that is still valid: hidden text becomes the word "redacted",
// and an e-mail address keeps its domain, which policies often check.
func (r *Redactor) Object(object doc.Object) doc.Object {
	if r == nil || object == nil {
		return object
	}
	return doc.Get[doc.Object](r.value(object, public))
}

func (r *Redactor) value(value any, level privacy) any {
	switch value := value.(type) {
	case string:
		if clean := r.replace(value, placeholder, placeholder+"${1}"); level == public || isSwitch(value) || address().FindString(clean) == clean {
			return clean
		}
		return placeholder
	case int64, float64:
		if level == confidential {
			return int64(0)
		}
		return value
	case []any:
		clean := make([]any, len(value))
		for i, element := range value {
			// A flag's value may be the next argument.
			own := level
			if flag := doc.Get[string](value[max(0, i-1)]); i > 0 && strings.HasPrefix(flag, "-") && !strings.ContainsAny(flag, "= ") {
				own = max(own, privacyOf(flag, public))
			}
			clean[i] = r.value(element, own)
		}
		return clean
	case doc.Object:
		clean := make(doc.Object, len(value))
		r.Learn(value)
		for _, field := range []string{"data", "stringData"} {
			for key := range doc.Get[doc.Object](value, field) {
				if value["kind"] == "Secret" {
					value = doc.Set(value, doc.Path{field, key}, placeholder)
				}
			}
		}
		for key, field := range value {
			if _, isText := field.(string); isText && (key == "apiVersion" || key == "kind" || key == "app.kubernetes.io/managed-by") {
				clean[key] = field
			} else {
				clean[address().ReplaceAllString(key, placeholder+"${1}")] = r.value(field, fieldPrivacy(value, key, level))
			}
		}
		return clean
	default:
		return value
	}
}

// fieldPrivacy is [privacyOf] with what the field's neighbours and content tell.
func fieldPrivacy(object doc.Object, key string, within privacy) privacy {
	level := privacyOf(key, within)
	switch {
	case key == "value":
		return max(level, privacyOf(cmp.Or(doc.Get[string](object, "name"), doc.Get[string](object, "key")), public))
	case key == "name" && object["kind"] == "User":
		return private
	// A volume only refers to a Secret and its keys.
	case key == "items" && (object["secretName"] != nil || object["name"] != nil):
		return public
	default:
		return level
	}
}
