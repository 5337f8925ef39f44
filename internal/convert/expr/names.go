package expr

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"sanmon.dev/sanmon/internal/doc"
)

// Identifier turns any text into a CEL name in camel case: "allowed-repos" into allowedRepos.
func Identifier(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == '_' || !isWordRune(r) })
	for i := 1; i < len(words); i++ {
		words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
	}
	switch name := strings.Join(words, ""); {
	case name == "" || unicode.IsDigit(rune(name[0])):
		return "value" + name
	case !isIdentifier(name) || name == "namespace":
		return name + "Value"
	default:
		return name
	}
}

// Singular names the elements of a list after the list. It returns "" for a name that is no plural.
func Singular(name string) string {
	switch {
	case strings.HasSuffix(name, "ies"):
		return strings.TrimSuffix(name, "ies") + "y"
	case strings.HasSuffix(name, "sses"), strings.HasSuffix(name, "xes"), strings.HasSuffix(name, "tatuses"):
		return strings.TrimSuffix(name, "es")
	case len(name) > 1 && strings.HasSuffix(name, "s") && !strings.HasSuffix(name, "ss") && name != "tls":
		return strings.TrimSuffix(name, "s")
	}
	return ""
}

// isIdentifier reports whether name can follow a dot. Of the reserved words, only
// namespace is known to be taken there by every engine.
func isIdentifier(name string) bool {
	switch name {
	case "", "true", "false", "null", "in", "as", "break", "const", "continue", "else", "for", "function", "if",
		"import", "let", "loop", "package", "return", "var", "void", "while":
		return false
	}
	return !unicode.IsDigit(rune(name[0])) && !strings.ContainsFunc(name, func(r rune) bool { return !isWordRune(r) })
}

func isWordRune(r rune) bool {
	return r < unicode.MaxASCII && (r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r))
}

// isGlobal reports whether some engine has a variable, a type or a library of that name.
func isGlobal(name string) bool {
	return slices.Contains(strings.Fields(`object oldObject request params variables namespaceObject authorizer resource http image
		generator exceptions globalContext time json yaml math hash random user sets lists optional format regex strings cel
		type string int uint double bool bytes list map dyn`), name)
}

func sortedKeys(object doc.Object) []string { return slices.Sorted(maps.Keys(object)) }
