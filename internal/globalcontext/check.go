package globalcontext

// Check reports what is wrong with the spec of a GlobalContextEntry.
func Check(spec any) error {
	_, err := parse(spec)
	return err
}
