package reports

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sanmon.dev/sanmon/internal/cluster/names"
)

// ledgerAnnotation holds a [ledger], and marks a report as Sanmon's.
const ledgerAnnotation = names.Group + "/results-v1"

// ledger tells the results that a scan can find again from those that it cannot. It is
// the digest of the former and then the keys of the latter, with spaces between.
type ledger string

const (
	// nothingScanned is the digest of no results.
	nothingScanned = "-"
	// kyvernos stands in the index for a report that has no ledger. No scan agrees with it.
	kyvernos ledger = "?"
)

func digestOf(scanned []Result) string {
	if len(scanned) == 0 {
		return nothingScanned
	}
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(scanned) // Strings always encode.
	return hex.EncodeToString(hash.Sum(nil)[:8])
}

func (l ledger) digest() string {
	digest, _, _ := strings.Cut(string(l), " ")
	return cmp.Or(digest, nothingScanned)
}

func (l ledger) kept() (keys []Key) {
	_, rest, _ := strings.Cut(string(l), " ")
	for key := range strings.FieldsSeq(rest) {
		keys = append(keys, Key(key))
	}
	return keys
}

// change is what is new about one object.
type change struct {
	// rescanned says that scanned replaces what earlier scans found.
	rescanned bool
	scanned   []Result
	// delivered come from admission or a controller, each with its time.
	delivered []Result
}

// merge returns the results and the ledger of a report after c. What was delivered stays for as long
// as its rule does, unless a scan can decide that rule, and so do an absent rule's results.
// An unchanged result keeps its time.
func (s *Store) merge(stored []Result, before ledger, c change) ([]Result, ledger) {
	var scanned []Result
	kept, keys, digest := map[Key]Result{}, before.kept(), before.digest()
	for _, r := range stored {
		// A report without a ledger is Kyverno's, and nothing tells where its results came from.
		if before == "" || slices.Contains(keys, r.Key()) || c.rescanned && s.IsAbsent(&r) {
			kept[r.Key()] = r
		} else {
			scanned = append(scanned, r)
		}
	}
	if c.rescanned {
		scanned, digest = slices.Clone(c.scanned), digestOf(c.scanned)
	}
	for _, r := range c.delivered {
		if earlier, known := kept[r.Key()]; !known || !timeOf(r).Before(timeOf(earlier)) {
			kept[r.Key()] = r
		}
	}
	maps.DeleteFunc(kept, func(key Key, r Result) bool {
		return !s.Keeps(key) || !slices.Contains(s.Grades, r.Result) ||
			slices.ContainsFunc(scanned, func(found Result) bool { return !found.lacksUser() && found.Key() == key })
	})
	results := slices.DeleteFunc(scanned, func(r Result) bool {
		_, decided := kept[r.Key()]
		return decided
	})
	for _, key := range slices.Sorted(maps.Keys(kept)) {
		results, digest = append(results, kept[key]), digest+" "+string(key)
	}
	slices.SortStableFunc(results, func(a, b Result) int {
		return cmp.Or(cmp.Compare(a.Policy, b.Policy), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Source, b.Source))
	})
	for i := range results {
		if at := slices.IndexFunc(stored, results[i].same); at >= 0 {
			results[i].Timestamp = stored[at].Timestamp
		} else if results[i].Timestamp.Seconds == 0 {
			results[i].Timestamp.Seconds = time.Now().Unix()
		}
	}
	return results, ledger(digest)
}

func timeOf(r Result) time.Time { return time.Unix(r.Timestamp.Seconds, int64(r.Timestamp.Nanos)) }

func stampOf(at time.Time) metav1.Timestamp {
	return metav1.Timestamp{Seconds: at.Unix(), Nanos: int32(at.Nanosecond())}
}
