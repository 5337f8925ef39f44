package state

import "time"

// Progress is how far one policy has come.
type Progress struct {
	// Last is the last step that was done; [Freeze] before any other.
	Last Step
	// Unfinished is a step that began after it and neither ended nor was undone.
	Unfinished Step
	// Old and New are nil until a step names them.
	Old, New *Side
	// Observed is when the last shadow or rollback ended: the start of the shadow window.
	Observed time.Time
	// HandedOver is when the first cut-over since then began, and Gap when the first rollback since that acted or was emitted.
	HandedOver, Gap time.Time
	// Proposed says that a cut-over was emitted since Observed, and so may be in force.
	Proposed bool
	// WatchUntil is [Entry.Until] of the retirement.
	WatchUntil time.Time
	// Entries are the policy's own.
	Entries Journal
}

// Progress replays a policy's entries.
func (j Journal) Progress(id string) Progress {
	p := Progress{Last: Freeze}
	for _, entry := range j {
		if entry.PolicyID == id {
			p.add(entry)
		}
	}
	return p
}

func (p *Progress) add(entry Entry) {
	p.Entries = append(p.Entries, entry)
	if entry.Old != nil {
		p.Old = entry.Old
	}
	if entry.New != nil {
		p.New = entry.New
	}
	switch entry.Event {
	case Begin:
		if entry.Step == Cutover && p.HandedOver.IsZero() {
			p.HandedOver = entry.Time
		}
		if entry.Step == Cutover {
			p.Gap = time.Time{}
		}
		p.Unfinished = entry.Step
	case Gap:
		if p.Gap.IsZero() {
			p.Gap = entry.Time
		}
	case Emitted:
		p.Proposed = p.Proposed || entry.Step == Cutover
		if entry.Step == Rollback && p.Gap.IsZero() {
			p.Gap = entry.Time
		}
		if entry.Step == Shadow {
			p.observe(entry.Time)
		}
	case Undone:
		if p.Unfinished, p.HandedOver = "", (time.Time{}); p.Last == Cutover || p.Last == Retire {
			p.Last = Rollback
		}
	case Done:
		p.Last, p.Unfinished, p.WatchUntil = entry.Step, "", entry.Until
		if entry.Step == Shadow || entry.Step == Rollback {
			p.observe(entry.Time)
		}
	}
}

func (p *Progress) observe(since time.Time) {
	p.Observed, p.HandedOver, p.Proposed = since, time.Time{}, false
}
