package target

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

// wildcard is a name that may be open at either end.
type wildcard struct {
	text                 string
	anyPrefix, anySuffix bool
}

var wildcardSyntax = lazyregexp.New(`^\*?[-:a-z0-9]*\*?$`)

func parseWildcard(pattern string) wildcard {
	return wildcard{
		text:      strings.TrimSuffix(strings.TrimPrefix(pattern, "*"), "*"),
		anyPrefix: strings.HasPrefix(pattern, "*"),
		anySuffix: strings.HasSuffix(pattern, "*"),
	}
}

func compileWildcard(build *policy.Build, source *policy.Source, path doc.Path, pattern string) wildcard {
	if !wildcardSyntax().MatchString(pattern) {
		build.Errorf(source, path, "%q may hold only a-z, 0-9, - and :, with a * at either end", pattern)
	}
	return parseWildcard(pattern)
}

func (w wildcard) matches(name string) bool {
	switch {
	case w.anyPrefix && w.anySuffix:
		return strings.Contains(name, w.text)
	case w.anyPrefix:
		return strings.HasSuffix(name, w.text)
	case w.anySuffix:
		return strings.HasPrefix(name, w.text)
	default:
		return name == w.text
	}
}

type wildcards []wildcard

func compileWildcards(build *policy.Build, source *policy.Source, path doc.Path, patterns []string) wildcards {
	var compiled wildcards
	for i, pattern := range patterns {
		compiled = append(compiled, compileWildcard(build, source, path.Index(i), pattern))
	}
	return compiled
}

func (w wildcards) match(name string) bool {
	return slices.ContainsFunc(w, func(pattern wildcard) bool { return pattern.matches(name) })
}

// literals returns the names, or nil if any of them is open.
func (w wildcards) literals() []string {
	var names []string
	for _, pattern := range w {
		if pattern.anyPrefix || pattern.anySuffix {
			return nil
		}
		names = append(names, pattern.text)
	}
	return names
}
