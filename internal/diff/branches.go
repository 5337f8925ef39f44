package diff

import (
	"hash/fnv"
	"sync"
)

// branches records which way a side's conditions went. Conditions with the same
// text are one, as are those that autogen copied for the Pod controllers.
type branches struct {
	// mu guards compiling, which is concurrent. Deciding is not.
	mu     sync.Mutex
	byText map[string]*[2]branch
	// trial numbers the requests, so that a branch counts once in each.
	trial int
	// signature is the same for two requests that took the same branches.
	signature uint64
	// grew says that the request took a branch which none had before.
	grew bool
}

type branch struct {
	key       uint64
	lastTrial int
}

// probe is a [policy.Probe].
func (b *branches) probe(condition string) func(held bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	text := withoutTemplate(condition, ".")
	ways := b.byText[text]
	if ways == nil {
		ways = &[2]branch{{key: hashOf("false " + text)}, {key: hashOf("true " + text)}}
		if b.byText == nil {
			b.byText = map[string]*[2]branch{}
		}
		b.byText[text] = ways
	}
	return func(held bool) {
		way := &ways[0]
		if held {
			way = &ways[1]
		}
		// Before the first request, a compiler may be folding constants.
		if way.lastTrial != b.trial {
			b.grew = b.grew || way.lastTrial == 0
			way.lastTrial, b.signature = b.trial, b.signature+way.key
		}
	}
}

func (b *branches) begin() { b.trial, b.signature, b.grew = b.trial+1, 0, false }

func (b *branches) coverage() Coverage {
	coverage := Coverage{Branches: 2 * len(b.byText)}
	for _, ways := range b.byText {
		for _, way := range ways {
			coverage.Reached += min(way.lastTrial, 1)
		}
	}
	return coverage
}

func hashOf(text string) uint64 {
	hash := fnv.New64a()
	hash.Write([]byte(text))
	return hash.Sum64()
}
