package policy

// Duty says how far a rule of the [Generate] stage is to go. A controller takes it a step at a time.
type Duty uint8

const (
	// Preview gives what would be written: the objects that are not there yet, or that the rule would change.
	Preview Duty = iota
	// Select stops with [Allow] once the rule's kinds, names and selectors match.
	Select
	// Decide stops with [Allow] once its conditions hold too, and no exception applies.
	Decide
	// CarryOut gives all that the rule makes, whatever exists. With an [Error] it gives what it still could.
	CarryOut
	// Resume is CarryOut for a request whose conditions were found to hold when it was admitted.
	Resume
)
