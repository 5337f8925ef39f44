package template

import (
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Usage is what the queries of a rule can read. The zero value has read nothing.
type Usage struct {
	// Roots are the variables that are nothing but a path.
	Roots []Root
	// Network says that a query may resolve a host name, User that one asks about the user, and Roles about their roles.
	Network, User, Roles bool

	fields    []doc.Path
	unbounded bool
	// loops holds, for each enclosing foreach, the paths that its elements may come from.
	loops [][]doc.Path
}

// Root is the first key of a variable.
type Root struct {
	Name, Query string
	At          doc.Path
}

// Fields returns the parts of the object and the old object that were read.
func (u *Usage) Fields() *doc.Selection {
	if u.unbounded {
		return nil
	}
	return doc.Select(u.fields...)
}

// ReadsAll notes that any field may be read.
func (u *Usage) ReadsAll() { u.unbounded = true }

// ReadsObject notes paths of the object.
func (u *Usage) ReadsObject(paths ...doc.Path) { u.fields = append(u.fields, paths...) }

// ReadsSubject notes paths of what a pattern is matched against: the object, or the element of an enclosing loop.
func (u *Usage) ReadsSubject(paths []doc.Path) {
	u.ReadsObject(paths...)
	for _, origin := range slices.Concat(u.loops...) {
		for _, path := range paths {
			u.read(origin.Child(path...))
		}
	}
}

func (u *Usage) note(query *Query) {
	if query.program == nil {
		return
	}
	u.Network = u.Network || query.program.UsesNetwork()
	for _, path := range query.program.Reads() {
		for _, origin := range u.origins(path) {
			u.read(origin)
		}
	}
}

func (u *Usage) enterLoop(list *Query) (leave func()) {
	var origins []doc.Path
	if list.program != nil {
		flow := list.program.Flow()
		for _, path := range flow.Inspects {
			for _, origin := range u.origins(path) {
				u.read(origin)
			}
		}
		for _, path := range flow.Yields {
			origins = append(origins, u.origins(path)...)
		}
	}
	for _, origin := range origins {
		// Selecting any one field keeps the elements themselves.
		u.read(origin.Child("name"))
		if len(origin) < 2 {
			u.read(origin)
		}
	}
	u.loops = append(u.loops, origins)
	return func() { u.loops = u.loops[:len(u.loops)-1] }
}

// origins follows a path that starts at a loop's element back to the other variables.
func (u *Usage) origins(path doc.Path) []doc.Path {
	if len(path) == 0 {
		return []doc.Path{path}
	}
	suffix, isElement := strings.CutPrefix(path[0], "element")
	depth, err := strconv.Atoi(suffix)
	if suffix == "" {
		depth, err = len(u.loops)-1, nil
	}
	if !isElement || err != nil {
		return []doc.Path{path}
	}
	if depth < 0 || depth >= len(u.loops) {
		// A context entry is loaded late, perhaps inside a loop that is not known here.
		u.ReadsAll()
		return nil
	}
	var origins []doc.Path
	for _, origin := range u.loops[depth] {
		origins = append(origins, origin.Child(path[1:]...))
	}
	return origins
}

func (u *Usage) read(path doc.Path) {
	switch {
	case len(path) == 0, path[0] == "images", path[0] == "request" && len(path) == 1:
		u.ReadsAll()
	case path[0] == "serviceAccountName", path[0] == "serviceAccountNamespace", path[0] == "request" && path[1] == "userInfo":
		u.User = true
	case path[0] != "request":
	case path[1] == "object", path[1] == "oldObject":
		u.ReadsObject(path[2:])
	case path[1] == "roles", path[1] == "clusterRoles":
		u.User, u.Roles = true, true
	}
}
