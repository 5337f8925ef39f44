package spec

import (
	"strings"

	"sanmon.dev/sanmon/internal/lazyregexp"
)

// KindSelector is an entry of resources.kinds. Each part may be a wildcard.
type KindSelector struct {
	Group, Version, Kind, Subresource string
}

var versionSyntax = lazyregexp.New(`^(v\d((alpha|beta)\d)?|\*)$`)

// ParseKind reads [[group/]version/]Kind[/subresource]. The zero selector matches nothing.
func ParseKind(written string) KindSelector {
	parts := strings.Split(written, "/")
	last := len(parts) - 1
	parts = append(parts[:last:last], strings.Split(parts[last], ".")...)
	if len(parts) == 2 && parts[0] == "*" && strings.ToLower(parts[1]) == parts[1] {
		return KindSelector{"*", "*", "*", parts[1]}
	}
	switch {
	case len(parts) == 4:
	case len(parts) > 1 && versionSyntax().MatchString(parts[0]):
		parts = append([]string{"*"}, parts...)
	case len(parts) < 3:
		parts = append([]string{"*", "*"}, parts...)
	}
	if len(parts) > 4 {
		return KindSelector{}
	}
	parts = append(parts, "")
	return KindSelector{parts[0], parts[1], parts[2], parts[3]}
}
