// Package measure recognises the durations and quantities that patterns and
// conditions compare by size. Most text is neither, so saying no is cheap.
package measure

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// maxExponentDigits keeps "1e999999999" in a request from being expanded digit by digit.
const maxExponentDigits = 3

// Duration parses text as a Go duration.
func Duration(text string) (time.Duration, bool) {
	if text == "0" || text == "+0" || text == "-0" {
		return 0, true
	}
	// time.ParseDuration allocates its error.
	if text == "" || strings.IndexByte("0123456789+-.", text[0]) < 0 || strings.IndexByte("smh", text[len(text)-1]) < 0 {
		return 0, false
	}
	duration, err := time.ParseDuration(text)
	return duration, err == nil
}

// Quantity parses text as a Kubernetes quantity, unless its exponent is too long.
func Quantity(text string) (resource.Quantity, bool) {
	if longExponent(text) >= 0 {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// Size is [Quantity] for ordering. It shortens a long exponent to one that is still
// beyond any [Quantity], so that "1e5000" cannot slip past a limit.
func Size(text string) (resource.Quantity, bool) {
	if at := longExponent(text); at >= 0 {
		text = text[:at] + "2000"
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}

// longExponent returns where the digits of an exponent that is too long start, or -1.
func longExponent(text string) int {
	before := strings.TrimRight(text, "0123456789")
	unsigned := strings.TrimRight(before, "+-")
	if len(strings.TrimLeft(text[len(before):], "0")) > maxExponentDigits && (strings.HasSuffix(unsigned, "e") || strings.HasSuffix(unsigned, "E")) {
		return len(before)
	}
	return -1
}
