package defaults

import (
	"encoding/base64"
	"math"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"sanmon.dev/sanmon/internal/doc"
)

// value decodes one value. A null gives the encoding of the Go type's zero value.
func (d *decoder) value(value any, want *shape) any {
	switch want.form {
	case structForm:
		return d.structure(expect[doc.Object](d, value, "object"), want)
	case mapForm:
		return d.entries(expect[doc.Object](d, value, "object"), want.element)
	case listForm:
		return d.elements(expect[[]any](d, value, "list"), want.element)
	case stringForm:
		return scalar[string](d, value, "string")
	case boolForm:
		return scalar[bool](d, value, "boolean")
	case int32Form:
		return d.integer(value, math.MaxInt32)
	case int64Form:
		return d.integer(value, math.MaxInt64)
	case intOrStringForm:
		if _, ok := value.(string); ok {
			return value
		}
		return d.integer(value, math.MaxInt32)
	case quantityForm, milliQuantityForm:
		return d.quantity(value, want.form == milliQuantityForm)
	case bytesForm:
		return d.bytes(value)
	case timeForm:
		return d.time(value)
	default:
		return value
	}
}

func (d *decoder) structure(object doc.Object, want *shape) doc.Object {
	decoded := make(doc.Object, len(object)+len(want.constant))
	for key, value := range object {
		d.enter(key)
		if field, known := want.fields[key]; !known {
			d.unknown = append(d.unknown, d.path.Child())
		} else if value != nil {
			if value = d.value(value, field.shape); field.pointer || !field.omitEmpty || !isEmpty(value) {
				decoded[key] = value
			}
		}
		d.leave()
	}
	for _, field := range want.constant {
		if _, given := decoded[field.name]; given {
			continue
		}
		decoded[field.name] = nil
		if !field.pointer {
			decoded[field.name] = d.value(nil, field.shape)
		}
	}
	for _, setDefaults := range want.defaulters {
		setDefaults(decoded)
	}
	return decoded
}

func (d *decoder) entries(object doc.Object, element *shape) any {
	if object == nil {
		return nil
	}
	decoded := make(doc.Object, len(object))
	for key, value := range object {
		d.enter(key)
		decoded[key] = d.value(value, element)
		d.leave()
	}
	return decoded
}

func (d *decoder) elements(list []any, element *shape) any {
	if list == nil {
		return nil
	}
	decoded := make([]any, len(list))
	for i, value := range list {
		d.enter(strconv.Itoa(i))
		decoded[i] = d.value(value, element)
		d.leave()
	}
	return decoded
}

// scalar returns value itself if it can, which saves boxing it again.
func scalar[T string | bool](d *decoder, value any, wanted string) any {
	if _, ok := value.(T); ok {
		return value
	}
	return expect[T](d, value, wanted)
}

func (d *decoder) integer(value any, limit int64) any {
	if number, ok := value.(float64); ok {
		if number != math.Trunc(number) || math.Abs(number) >= math.MaxInt64 {
			d.failf("%v is not an integer that fits the field", number)
		}
		value = int64(number)
	}
	number := expect[int64](d, value, "integer")
	if number > limit || number < -limit-1 {
		d.failf("%d is not an integer that fits the field", number)
	}
	return number
}

func (d *decoder) quantity(value any, roundUp bool) any {
	text := "0"
	switch value := value.(type) {
	case string:
		text = strings.TrimSpace(value)
	case int64:
		text = strconv.FormatInt(value, 10)
	case float64:
		text = strconv.FormatFloat(value, 'f', -1, 64)
	case nil:
	default:
		d.wrongType("quantity", value)
	}
	quantity, err := resource.ParseQuantity(text)
	if err != nil {
		d.failf("%q is not a quantity, such as 500m or 2Gi", text)
	}
	if roundUp {
		quantity.RoundUp(resource.Milli)
	}
	return quantity.String()
}

func (d *decoder) bytes(value any) any {
	if value == nil {
		return nil
	}
	data, err := base64.StdEncoding.DecodeString(expect[string](d, value, "string"))
	if err != nil {
		d.failf("%v", err)
	}
	return base64.StdEncoding.EncodeToString(data)
}

func (d *decoder) time(value any) any {
	if value == nil {
		return nil
	}
	parsed, err := time.Parse(time.RFC3339, expect[string](d, value, "string"))
	if err != nil {
		d.failf("%q is not a time, such as 2006-01-02T15:04:05Z", value)
	}
	if parsed.IsZero() {
		return nil
	}
	return parsed.UTC().Format(time.RFC3339)
}

func isEmpty(value any) bool {
	switch value := value.(type) {
	case doc.Object:
		return len(value) == 0
	case []any:
		return len(value) == 0
	default:
		return value == nil || value == "" || value == false || value == int64(0)
	}
}
