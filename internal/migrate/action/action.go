package action

import (
	"slices"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

// Validates reports whether the object chooses an action. A native policy leaves that to its bindings.
func Validates(object doc.Object) bool {
	return slices.ContainsFunc(dials(object), func(d dial) bool { return d.settings != nil })
}

// Denies reports whether the object is set to deny any request.
func Denies(object doc.Object) bool {
	spec := object["spec"]
	if doc.Get[any](spec, "admission") == false || doc.Get[any](spec, "evaluation", "admission", "enabled") == false {
		return false
	}
	return slices.ContainsFunc(dials(object), func(d dial) bool { return d.denies(object) })
}

func (d dial) denies(object doc.Object) bool {
	if d.settings == nil {
		return false
	}
	if list, isList := d.value(object).([]any); isList {
		return len(list) == 0 || slices.Contains(list, "Deny")
	}
	// Kyverno still takes the lower case of its first releases.
	return strings.EqualFold(doc.Get[string](d.value(object)), doc.Get[string](d.settings.deny)) && d.value(object) != nil
}

// Pins reports whether the object adds digests to images, which it does not once it observes.
func Pins(object doc.Object) bool {
	return slices.ContainsFunc(dials(object), func(d dial) bool { return d.pins() && d.value(object) == true })
}

// Observe returns the object so that it neither warns nor refuses, not even for an error.
func Observe(object doc.Object) doc.Object {
	for _, d := range dials(object) {
		if d.settings != nil {
			object = d.set(object, d.settings.observe)
		} else {
			object = d.set(object, d.harmless)
		}
	}
	return object
}

// Warn returns the object so that it warns where it denies. Its requests stay with the same webhook.
func Warn(object doc.Object) doc.Object {
	for _, d := range dials(object) {
		switch {
		case d.denies(object):
			object = d.set(object, d.settings.warn)
		case d.name == "emitWarning":
			object = d.set(object, true)
		case d.pins():
			object = d.set(object, d.harmless)
		}
	}
	return object
}

// Deny returns the object so that all its checks deny.
func Deny(object doc.Object) doc.Object {
	for _, d := range dials(object) {
		if d.settings != nil && !d.denies(object) {
			object = d.set(object, d.settings.deny)
		}
	}
	return object
}

// Restore returns object with the actions and the failure policy of wanted, which is another revision of it.
func Restore(object, wanted doc.Object) doc.Object {
	return restore(object, wanted, func(dial) bool { return true })
}

// RestoreAction is [Restore] without what lets an error refuse a request.
func RestoreAction(object, wanted doc.Object) doc.Object {
	return restore(object, wanted, func(d dial) bool { return d.settings != nil })
}

func restore(object, wanted doc.Object, chosen func(dial) bool) doc.Object {
	sources := dials(wanted)
	for _, d := range dials(object) {
		i := slices.IndexFunc(sources, func(source dial) bool { return source.name == d.name })
		switch {
		case i < 0 || !chosen(d) || doc.Equal(d.value(object), sources[i].value(wanted)):
		case doc.Get[any](wanted, sources[i].path...) == nil:
			object = doc.Delete(object, d.path)
		default:
			object = doc.Set(object, d.path, sources[i].value(wanted))
		}
	}
	return object
}
