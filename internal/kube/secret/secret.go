// Package secret knows how the data of a Secret may turn up in text.
package secret

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

const (
	// A shorter value would be found in ordinary words.
	minSecretBytes = 4
	// A line of a longer value counts too, since a message may be reflowed.
	minLineBytes = 16
)

// Spellings returns the ways in which the values of secrets may be printed, the longest first.
func Spellings(secrets ...doc.Object) (texts []string) {
	for _, secret := range secrets {
		for _, field := range []string{"data", "stringData"} {
			for _, value := range doc.Get[doc.Object](secret, field) {
				written := doc.Get[string](value)
				plain, err := base64.StdEncoding.DecodeString(written)
				if err != nil || field == "stringData" {
					plain = []byte(written)
				}
				asGo := strconv.Quote(string(plain))
				asJSON, _ := json.Marshal(string(plain)) // A string always encodes.
				texts = append(texts, written, strings.TrimSpace(string(plain)), asGo[1:len(asGo)-1], string(asJSON[1:len(asJSON)-1]))
				for line := range strings.Lines(string(plain)) {
					if line = strings.TrimSpace(line); len(line) >= minLineBytes {
						texts = append(texts, line)
					}
				}
			}
		}
	}
	texts = slices.DeleteFunc(texts, func(text string) bool { return len(text) < minSecretBytes })
	slices.SortFunc(texts, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	return slices.Compact(texts)
}
