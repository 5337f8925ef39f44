package cel

import (
	"reflect"
	"slices"
	"unsafe"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/lang/cel/fast"
	"sanmon.dev/sanmon/internal/policy"
)

// history holds the latest run of each fast program that reads only the objects and variables.
//
// If the variables that a run read have the same values in another policy, however they are
// defined there, the code would take the same course to the same value at the same cost.
// Comparing them in the order in which they were read computes no variable that a run would not.
// A run that gave up, at the cost limit or the deadline, is not kept.
type history struct {
	// subject is the only one that is remembered, so that no more than that is kept alive.
	subject subject
	runs    []pastRun
	reads   []read
	// places leads from a code's address to its run. It is never cleared, so it may lead to another.
	places [keptRuns]uint16
}

const (
	// keptRuns bounds the runs of one subject.
	keptRuns = 4096
	// mostUses is how many variables a past run can tell apart: the bits of running.noted.
	mostUses = 64
)

type subject struct {
	object, oldObject identity
	operation         policy.Operation
}

type pastRun struct {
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
func (h *history) turnTo(in *Input) bool {
	object, ok := identify(in.Object)
	oldObject, oldOK := identify(in.OldObject)
	if !ok || !oldOK || in.Request == nil {
		return false
	}
	if current := (subject{object, oldObject, in.Request.Operation}); current != h.subject {
		h.subject = current
		clear(h.runs)
		clear(h.reads)
		h.runs, h.reads = h.runs[:0], h.reads[:0]
	}
	return true
}

func (h *history) place(code *fast.Program) *uint16 {
	const spread = 0x9e3779b97f4a7c15
	return &h.places[uint64(uintptr(unsafe.Pointer(code)))*spread>>32%keptRuns]
}

// runFast runs a program on the fast path, unless an earlier run shows what would come of it.
func (a *Activation) runFast(program *Program, costOnly bool) (value any, cost uint64, done bool) {
	code, h := program.fast, &a.memory.history
	// A result without a loop is as quick to compute as to recall. A variable is recalled
	// all the same, so that its list is the very one that later runs have read.
	recallable := program.inputs&^onObjects == 0 && !costOnly && (program.isVariable || program.loops) &&
		len(program.uses) <= mostUses && h.turnTo(&a.Input)
	if recallable {
		if at := int(*h.place(code)); at < len(h.runs) && h.runs[at].code == code {
			if earlier := h.runs[at]; a.agrees(program, earlier.reads) {
				return earlier.value, earlier.cost, true
			}
		}
	}
	outer, start := a.running, len(a.asked)
	a.running = running{uses: program.uses}
	value, cost, done = a.machine.Run(code, costOnly)
	if recallable && done && len(h.runs) < keptRuns {
		first := len(h.reads)
		h.reads = append(h.reads, a.asked[start:]...)
		*h.place(code) = uint16(len(h.runs))
		h.runs = append(h.runs, pastRun{code, value, cost, h.reads[first:]})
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
