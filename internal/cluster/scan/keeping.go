package scan

import (
	"slices"
	"strings"
	"sync/atomic"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/reports"
	"sanmon.dev/sanmon/internal/policy"
)

const nativeKind = "ValidatingAdmissionPolicy"

// keeping says which results stay in reports although no scan finds them. It goes by the latest
// policies, since results are delivered by rules that no scan has met yet. It is safe for concurrent use.
type keeping struct {
	host    *background.Host
	natives atomic.Pointer[nativeSet]
	known   atomic.Pointer[keys]
}

type keys struct {
	compiled *catalog.Catalog
	natives  *nativeSet
	// delivered are of rules that scans cannot decide, and absent of those that are broken.
	delivered, absent map[reports.Key]bool
}

// current is not called before the first plan, since nothing is written until then.
func (k *keeping) current() *keys {
	state, _ := k.host.State()
	known, natives := k.known.Load(), k.natives.Load()
	if known != nil && known.compiled == state.Compiled && known.natives == natives {
		return known
	}
	known = &keys{state.Compiled, natives, map[reports.Key]bool{}, map[reports.Key]bool{}}
	for _, rule := range slices.Concat(state.Compiled.Rules, state.Compiled.Background) {
		switch {
		case reports.Disabled(rule.Policy.Source.Object) || reports.IsScanned(rule):
		case state.Compiled.Faults[catalog.KeyOf(rule)] != nil && !rule.Policy.Scans:
			known.absent[reports.KeyOf(rule)] = true
		default:
			known.delivered[reports.KeyOf(rule)] = true
		}
	}
	for key := range natives.faults {
		_, name, _ := strings.Cut(key, "/")
		known.absent[reports.KeyOf(&policy.Rule{Executor: policy.VAP, Policy: &policy.Policy{Kind: nativeKind, Name: name}})] = true
	}
	k.known.Store(known)
	return known
}

// keeps cannot tell a native policy's key from that of a rule which is gone, while native policies cannot be read.
func (k *keeping) keeps(key reports.Key) bool {
	known := k.current()
	return known.delivered[key] || known.absent[key] || known.natives.unread != nil
}

func (k *keeping) isAbsent(result *reports.Result) bool {
	known := k.current()
	return known.absent[result.Key()] || known.natives.unread != nil && result.Source == nativeKind
}
