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

// Quantity parses text as a Kubernetes quantity.
func Quantity(text string) (resource.Quantity, bool) {
	if at := strings.LastIndexAny(text, "eE"); at >= 0 && len(strings.TrimLeft(text[at+1:], "+-0")) > maxExponentDigits {
		return resource.Quantity{}, false
	}
	quantity, err := resource.ParseQuantity(text)
	return quantity, err == nil
}
