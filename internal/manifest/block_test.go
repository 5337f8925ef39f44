package manifest

import (
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"

	yaml11 "go.yaml.in/yaml/v2"
)

const blockSample = `# comment
apiVersion: v1
metadata:
  labels: {}
  "quoted key": 'single'   # comment
  f:odd{"key":1}:
    .: {}
  nothing:
spec:
  containers:
  - name: web
    args:
      - --listen=:80
      -   "a # b"
      - 500m
    ports:
    - 80
    - 0644
    - 1.0
    - no
  -   image: a:b
      when: 2024-01-01T00:00:00Z
  last: []
`

func throughLibrary(text string) (any, error) {
	var raw any
	if err := yaml11.UnmarshalStrict([]byte(text), &raw); err != nil {
		return nil, err
	}
	return fromYAML(raw, 0)
}

func TestBlockReaderTakesOrdinaryManifests(t *testing.T) {
	if _, ok := readBlock(blockSample); !ok {
		t.Error("it gave up")
	}
}

func FuzzBlockReader(f *testing.F) {
	for _, seed := range []string{
		blockSample, "a: b\n  c", "a:\n  b", "a: 1\n b: 2", "a:\n - b\n - c: d\n   e: f\n -\n", "a: 'it''s'", "a: b: c", "on: 1", "a: 1\na: 2",
		"<<: {}", "a: <<", "a: -", "- a", "a:\n- - b", "a: .inf", "a: 1_0", "a: +1", "a: =", "a : b", "a: b\n... c: d", " a: b\nc: d", "a: #b\n  c: d",
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) { agree(t, text) })
}

func BenchmarkYAML(b *testing.B) {
	text := strings.NewReplacer("0644", "644", "1.0", "1", "- no", "- false", "2024-01-01T00:00:00Z", "now").Replace(blockSample)
	b.Run("block", func(b *testing.B) {
		for b.Loop() {
			readBlock(text)
		}
	})
	b.Run("library", func(b *testing.B) {
		for b.Loop() {
			_, _ = throughLibrary(text)
		}
	})
}

// Random bytes seldom make nested YAML, so this builds documents from whole lines.
func TestBlockReaderAgreesWithTheLibrary(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[random.IntN(len(from))] }
	taken := 0
	for range 60000 {
		var text strings.Builder
		for line := range 1 + random.IntN(5) {
			if line > 0 {
				text.WriteString(pick("", "", "  ", "  ", " ", "    ") + pick("", "", "", "- ", "-  ", "-"))
			}
			text.WriteString(pick("a:", "b:", "c:", "d:", "e:", `"f":`, "", "1:", "no:", "g h:", "#"))
			text.WriteString(pick("", "", "", "", " x", " 1", " -1", " 1e3", " 0x1F", " 1:30", " ~", " Yes", " 'q'", ` "q" # c`, " x # c", " x#y", " []", " |", " - x", " 2001-01-01", " 9223372036854775808"))
			text.WriteString("\n")
		}
		if agree(t, text.String()) {
			taken++
		}
	}
	if taken < 5000 {
		t.Errorf("it read only %d documents", taken)
	}
}

// agree reports whether the block reader took the text.
func agree(t *testing.T, text string) bool {
	got, ok := readBlock(text)
	if !ok {
		return false
	}
	if want, err := throughLibrary(text); err != nil || !reflect.DeepEqual(any(got), want) {
		t.Fatalf("%q: read %#v; the library gives %#v, %v", text, got, want, err)
	}
	return true
}
