package contract

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"sanmon.dev/sanmon/internal/admission"
	"sanmon.dev/sanmon/internal/check"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/manifest"
	"sanmon.dev/sanmon/internal/policy"
)

// scenario is a case with the objects that it names.
type scenario struct {
	Case
	location     policy.Location
	fixture, old *policy.Source
	// noFixture says why fixture is nil.
	noFixture string
	inventory []doc.Object
}

// scenarios reads the objects of all cases. Shared is the inventory that they have in common.
func (f *file) scenarios() (scenarios []*scenario, shared []doc.Object, err error) {
	shared, err = f.inventory(doc.Path{"inventory"}, f.Inventory)
	errs := []error{err}
	for i, c := range f.Cases {
		c.Defaults, c.Fault = c.Defaults || f.Defaults, c.fault()
		s := &scenario{Case: c, location: f.source.At(casePath(i))}
		errs = append(errs, f.readSubjects(casePath(i), s))
		own, err := f.inventory(casePath(i).Child("inventory"), c.Inventory)
		s.inventory = slices.Concat(shared, own)
		scenarios, errs = append(scenarios, s), append(errs, err)
	}
	return scenarios, shared, errors.Join(errs...)
}

// fault returns the fault to inject: the one that the case names, implies or is named after.
func (c *Case) fault() Fault {
	switch named := Fault(c.Name); {
	case c.Fault != "":
		return c.Fault
	case c.Expected == AvailabilityPolicy:
		return EvaluatorUnavailable
	case named == MissingParameter, named == ExpressionError:
		return named
	default:
		return NoFault
	}
}

func (f *file) readSubjects(at doc.Path, s *scenario) (err error) {
	if s.Fixture.IsZero() && !f.isSet(at.Child("fixture")) {
		s.noFixture = "the case has no fixture; name one with the key fixture, or in " + filepath.Join(f.root, "expected", "results.yaml")
		return nil
	}
	if s.fixture, err = f.subject(at.Child("fixture"), s.Fixture); s.fixture == nil {
		s.noFixture = fmt.Sprintf("there is no fixture %q, neither in %s nor beside the contract", s.Fixture.Path, filepath.Join(f.root, "fixtures"))
		return err
	}
	if admission.IsReview(s.fixture.Object) {
		for _, key := range []string{"operation", "subResource", "oldObject", "user"} {
			if f.isSet(at.Child(key)) {
				f.errorf(at.Child(key), "the fixture is an AdmissionReview, which is decided as it stands")
			}
		}
		return nil
	}
	if at = at.Child("oldObject"); !f.isSet(at) {
		return nil
	}
	switch s.old, err = f.subject(at, s.OldObject); {
	case s.old == nil && err == nil && s.OldObject.Path != "":
		f.errorf(at, "there is no file %q", s.OldObject.Path)
	case s.old != nil && identityOf(s.old.Object) != identityOf(s.fixture.Object):
		f.errorf(at, "its kind, namespace or name differs from the fixture's, which no update can change")
	}
	return err
}

// subject reads one object. It returns nil if there is no such file.
func (f *file) subject(at doc.Path, object Object) (*policy.Source, error) {
	if object.Path != "" {
		var found bool
		if object.Path, found = f.locateFixture(object.Path); !found {
			return nil, nil
		}
	}
	sources, err := f.objects(at, object)
	if len(sources) == 1 {
		return sources[0], err
	}
	if err == nil && !object.IsZero() {
		f.errorf(at, "expected one object, found %d", len(sources))
	}
	return nil, err
}

func (f *file) inventory(at doc.Path, written []Object) ([]doc.Object, error) {
	var all manifest.Batch
	var errs []error
	for i, object := range written {
		if object.Path != "" {
			object.Path = f.resolve(object.Path)
		}
		sources, err := f.objects(at.Index(i), object)
		all.Sources, errs = append(all.Sources, sources...), append(errs, err)
	}
	return all.Objects(), errors.Join(errs...)
}

func (f *file) objects(at doc.Path, object Object) ([]*policy.Source, error) {
	var reader manifest.Reader
	var batch manifest.Batch
	var err error
	switch {
	case object.Path != "":
		batch, err = reader.Read(object.Path)
	case object.Inline != nil:
		err = reader.Add(&batch, []manifest.Document{{Source: &policy.Source{
			Object: object.Inline, Location: f.source.At(at),
			Lines: func(path doc.Path) int { return f.source.At(at.Child(path...)).Line },
		}}}, false)
	default:
		f.errorf(at, "expected a path or an object")
	}
	return batch.Sources, err
}

func (f *file) isSet(at doc.Path) bool { return doc.Get[any](f.source.Object, at...) != nil }

// fixtureName is the fixture as the result record names it.
func (s *scenario) fixtureName() string {
	if s.Fixture.Inline != nil {
		return "(inline)"
	}
	return s.Fixture.Path
}

// subject returns the object that the case is about.
func (s *scenario) subject() doc.Object {
	if !admission.IsReview(s.fixture.Object) {
		return s.fixture.Object
	}
	if object := doc.Get[doc.Object](s.fixture.Object, "request", "object"); object != nil {
		return object
	}
	return doc.Get[doc.Object](s.fixture.Object, "request", "oldObject")
}

// requests makes the case's request. What the case says wins over what shape does.
func (s *scenario) requests(world *policy.World, shape func(*policy.Request)) check.Requests {
	requests := check.Requests{World: world, Operation: s.Operation, Raw: !s.Defaults, Shape: func(request *policy.Request) {
		shape(request)
		if user := s.User; user.Username != "" || user.UID != "" || len(user.Groups)+len(user.Extra) > 0 {
			request.User = user
		}
		if s.SubResource != "" {
			request.SubResource, request.RequestSubResource = s.SubResource, s.SubResource
		}
	}}
	if s.old != nil || s.Operation == policy.Update {
		requests.Old = []*policy.Source{cmp.Or(s.old, s.fixture)}
	}
	return requests
}

// PlainFixtures returns the objects that the contract at path creates with no fault, user, parameters or inventory of a case's own.
// Anyone can put them to a cluster as they are.
func PlainFixtures(path string) (objects []doc.Object, err error) {
	f, err := read(path)
	if err != nil {
		return nil, err
	}
	_, resultsErr := f.applyResults()
	scenarios, _, err := f.scenarios()
	if err := errors.Join(resultsErr, err, f.Err()); err != nil {
		return nil, err
	}
	for _, s := range scenarios {
		if s.isPlain() {
			objects = append(objects, s.fixture.Object)
		}
	}
	return objects, nil
}

func (s *scenario) isPlain() bool {
	creates := s.fixture != nil && !admission.IsReview(s.fixture.Object) && s.old == nil && (s.Operation == "" || s.Operation == policy.Create)
	return creates && s.Fault == NoFault && s.SubResource == "" && s.User.Username == "" && s.Parameters == nil && len(s.Inventory) == 0
}

// identity tells one object from another.
type identity struct{ kind, namespace, name string }

func identityOf(object doc.Object) identity {
	return identity{kube.KindOf(object).GroupKind().String(), cmp.Or(kube.Namespace(object), "default"), kube.Name(object)}
}
