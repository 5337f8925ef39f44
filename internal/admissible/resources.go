package admissible

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/schema"
)

const hugePagesPrefix = "hugepages-"

func amount(owner doc.Object, path ...string) (resource.Quantity, bool) {
	return schema.QuantityOf(doc.Get[any](owner, path...))
}

func isExtended(name string) bool {
	return strings.Contains(name, "/") && !strings.Contains(name, "kubernetes.io/")
}

// isExclusive tells that a resource cannot be overcommitted, so that its request must equal its limit.
func isExclusive(name string) bool {
	return isExtended(name) || strings.HasPrefix(name, hugePagesPrefix)
}

func isWhole(quantity resource.Quantity) bool { return quantity.MilliValue()%1000 == 0 }

func completeResources(resources doc.Object, _ *schema.Node) {
	for name, request := range doc.Get[doc.Object](resources, "requests") {
		if isExclusive(name) {
			fill(child(resources, "limits"), name, request)
		}
	}
}

func checkResources(resources doc.Object) error {
	computes := route{{"limits", "requests"}, {"cpu", "memory"}}.reaches(resources, isSet)
	for _, side := range []string{"limits", "requests"} {
		for _, name := range sortedKeys(doc.Get[doc.Object](resources, side)) {
			quantity, _ := amount(resources, side, name)
			if limit, limited := amount(resources, "limits", name); isExclusive(name) && (!limited || !limit.Equal(quantity)) {
				return fmt.Errorf("the request for %s needs an equal limit", name)
			}
			if isExtended(name) && (!isWhole(quantity) || strings.HasPrefix(name, "requests.")) {
				return fmt.Errorf("%s must be a whole number of an extended resource", name)
			}
			if size, ok := strings.CutPrefix(name, hugePagesPrefix); ok {
				if page, ok := schema.QuantityOf(size); !ok || !computes || quantity.Value()%page.Value() != 0 {
					return fmt.Errorf("%s must be whole pages, beside cpu or memory", name)
				}
			}
		}
	}
	return nil
}

func checkOverhead(overhead doc.Object) error {
	return checkResources(doc.Object{"limits": overhead["podFixed"]})
}

// checkPodResources counts init containers as if they ran beside the others, which errs towards refusing.
func checkPodResources(spec doc.Object) error {
	for _, side := range []string{"limits", "requests"} {
		for _, name := range sortedKeys(doc.Get[doc.Object](spec, "resources", side)) {
			if name != "cpu" && name != "memory" {
				return errors.New("a Pod's own resources are cpu and memory")
			}
			left, _ := amount(spec, "resources", side, name)
			for _, container := range containersOf(spec) {
				request, ok := amount(container, "resources", "requests", name)
				if !ok {
					request, _ = amount(container, "resources", "limits", name)
				}
				left.Sub(request)
			}
			if left.Sign() < 0 {
				return fmt.Errorf("the containers request more %s than the Pod's %s", name, side)
			}
		}
	}
	return nil
}

func checkQuota(spec doc.Object) error {
	hard := doc.Get[doc.Object](spec, "hard")
	scopes := doc.Get[[]any](spec, "scopes")
	for _, requirement := range objects(doc.Get[doc.Object](spec, "scopeSelector"), "matchExpressions") {
		scopes = append(scopes[:len(scopes):len(scopes)], requirement["scopeName"])
	}
	for _, name := range sortedKeys(hard) {
		compute := strings.HasSuffix(name, "cpu") || strings.HasSuffix(name, "memory")
		if quantity, _ := amount(hard, name); !compute && !strings.HasSuffix(name, "storage") && !isWhole(quantity) {
			return fmt.Errorf("hard.%s must be a whole number", name)
		}
		for _, scope := range scopes {
			if name != "pods" && !strings.Contains(name, "/") && (!compute || scope == "BestEffort") {
				return fmt.Errorf("the scope %s does not apply to %s", scope, name)
			}
		}
	}
	return nil
}

func checkLimits(item doc.Object) error {
	for _, bound := range []string{"min", "max", "default", "defaultRequest", "maxLimitRequestRatio"} {
		for _, name := range sortedKeys(doc.Get[doc.Object](item, bound)) {
			if name == "storage" && item["type"] != "PersistentVolumeClaim" {
				return fmt.Errorf("%s.storage is only for a PersistentVolumeClaim", bound)
			}
			if isExclusive(name) && !doc.Equal(doc.Get[any](item, "default", name), doc.Get[any](item, "defaultRequest", name)) {
				return fmt.Errorf("default and defaultRequest must be equal for %s", name)
			}
		}
	}
	for _, name := range sortedKeys(doc.Get[doc.Object](item, "maxLimitRequestRatio")) {
		ratio, _ := amount(item, "maxLimitRequestRatio", name)
		least, _ := amount(item, "min", name)
		most, capped := amount(item, "max", name)
		if ratio.CmpInt64(1) < 0 || capped && ratio.AsApproximateFloat64()*least.AsApproximateFloat64() > most.AsApproximateFloat64() {
			return fmt.Errorf("maxLimitRequestRatio.%s must be between 1 and max/min", name)
		}
	}
	return nil
}
