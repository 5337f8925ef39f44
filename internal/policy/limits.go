package policy

import (
	"fmt"
	"time"
)

// The limits that hold in every language. Sizes are as [doc.Size] counts them.
const (
	// RequestTimeout is the time for one request where the caller sets none. It is the longest that kube-apiserver waits.
	RequestTimeout = 30 * time.Second
	// MaxValueBytes bounds a value that an expression makes.
	MaxValueBytes = 64 << 20
	// MaxPatchBytes bounds what one rule adds to an object. kube-apiserver takes no object above 3 MiB.
	MaxPatchBytes = 8 << 20
)

// The errors at those limits.
var (
	ErrValueTooLarge = fmt.Errorf("%w: the expression makes a value above the limit of %d MiB", ErrBudget, MaxValueBytes>>20)
	ErrPatchTooLarge = fmt.Errorf("%w: the rule adds more than the limit of %d MiB to an object", ErrBudget, MaxPatchBytes>>20)
)
