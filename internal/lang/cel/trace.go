package cel

import (
	"reflect"
	"slices"
	"unsafe"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/fast"
	"sanmon.dev/sanmon/internal/policy"
)

// traces holds the latest run of each fast program that reads only the objects and variables.
//
// If the variables that a run read have the same values in another policy, however they are
// defined there, the code would take the same course to the same value at the same cost.
// Comparing them in the order in which they were read computes no variable that a run would not.
// A run that gave up, at the cost limit or the deadline, leaves no trace.
type traces struct {
	// subject is the only one that is remembered, so that no more than that is kept alive.
	subject subject
	runs    []trace
	reads   []read
	// places leads from a code's address to its run. It is never cleared, so it may lead to another.
	places [keptTraces]uint16
}

const (
	// keptTraces bounds the runs of one subject.
	keptTraces = 4096
	// mostUses is how many variables a trace can tell apart: the bits of running.noted.
	mostUses = 64
)

type subject struct {
	object, oldObject identity
	operation         policy.Operation
}

type trace struct {
	code  *fast.Program
	value any
	cost  uint64
	reads []read
}

// read is the value of one of a program's uses.
type read struct {
	use   int
	value any
}

// turnTo makes an input the subject, and reports whether it can be one.
func (t *traces) turnTo(in *Input) bool {
	object, ok := identify(in.Object)
	oldObject, oldOK := identify(in.OldObject)
	if !ok || !oldOK || in.Request == nil {
		return false
	}
	if current := (subject{object, oldObject, in.Request.Operation}); current != t.subject {
		t.subject = current
		clear(t.runs)
		clear(t.reads)
		t.runs, t.reads = t.runs[:0], t.reads[:0]
	}
	return true
}

func (t *traces) place(code *fast.Program) *uint16 {
	const spread = 0x9e3779b97f4a7c15
	return &t.places[uint64(uintptr(unsafe.Pointer(code)))*spread>>32%keptTraces]
}

// runFast runs a program on the fast path, unless an earlier run shows what would come of it.
func (a *Activation) runFast(program *Program, costOnly bool) (value any, cost uint64, done bool) {
	code, t := program.fast, &a.memory.traces
	// A result without a loop is as quick to compute as to recall. A variable is recalled
	// all the same, so that its list is the very one that later traces have read.
	traced := program.inputs&^onObjects == 0 && !costOnly && (program.isVariable || program.loops) &&
		len(program.uses) <= mostUses && t.turnTo(&a.Input)
	if traced {
		if at := int(*t.place(code)); at < len(t.runs) && t.runs[at].code == code {
			if earlier := t.runs[at]; a.agrees(program, earlier.reads) {
				return earlier.value, earlier.cost, true
			}
		}
	}
	outer, start := a.running, len(a.asked)
	a.running = running{uses: program.uses}
	value, cost, done = a.machine.Run(code, costOnly)
	if traced && done && len(t.runs) < keptTraces {
		first := len(t.reads)
		t.reads = append(t.reads, a.asked[start:]...)
		*t.place(code) = uint16(len(t.runs))
		t.runs = append(t.runs, trace{code, value, cost, t.reads[first:]})
	}
	clear(a.asked[start:])
	a.running, a.asked = outer, a.asked[:start]
	return value, cost, done
}

// running is the program that the fast path is in.
type running struct {
	uses []*variable
	// noted has a bit for each of the uses that is in Activation.asked.
	noted uint64
}

// use returns a variable to the running program.
func (a *Activation) use(use int) any {
	v := a.running.uses[use]
	known := a.known(v)
	if known == nil {
		if a.machine.Stopped() {
			return fast.Failure{}
		}
		known = a.fill(v)
	}
	if bit := uint64(1) << (use % mostUses); a.running.noted&bit == 0 {
		a.running.noted, a.asked = a.running.noted|bit, append(a.asked, read{use, known.value})
	}
	return known.value
}

func (a *Activation) agrees(program *Program, reads []read) bool {
	for _, earlier := range reads {
		v := program.uses[earlier.use]
		known := a.known(v)
		if known == nil {
			known = a.fill(v)
		}
		if !alike(known.value, earlier.value) {
			return false
		}
	}
	return true
}

// alike is true only of values that no expression can tell apart. It looks into a list, but no deeper.
func alike(x, y any) bool {
	if x, ok := x.([]any); ok {
		y, ok := y.([]any)
		return ok && (sameList(x, y) || slices.EqualFunc(x, y, identical))
	}
	return identical(x, y)
}

func identical(x, y any) bool {
	switch typed := x.(type) {
	case nil, bool, int64, string, fast.Failure:
		return x == y
	case doc.Object:
		_, ok := y.(doc.Object)
		return ok && reflect.ValueOf(x).UnsafePointer() == reflect.ValueOf(y).UnsafePointer()
	case []any:
		other, ok := y.([]any)
		return ok && sameList(typed, other)
	default:
		return false
	}
}

func sameList(x, y []any) bool { return len(x) == len(y) && (len(x) == 0 || &x[0] == &y[0]) }
