package doc

// ValueSize is what [Size] counts for each value, beside the bytes of strings and keys.
const ValueSize = 16

// Size estimates the bytes that value would take if it shared nothing. It stops counting once
// it is past limit, since a small tree that holds one part many times over can stand for any size.
func Size(value any, limit int) int {
	size := ValueSize
	switch value := value.(type) {
	case string:
		size += len(value)
	case []any:
		for _, element := range value {
			if size += Size(element, limit-size); size > limit {
				break
			}
		}
	case Object:
		for key, field := range value {
			if size += len(key) + Size(field, limit-size); size > limit {
				break
			}
		}
	}
	return size
}
