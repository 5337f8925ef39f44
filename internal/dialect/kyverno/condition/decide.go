package condition

// Decide applies the operator of that name to two values. One that is not known never holds.
func Decide(operator string, key, value any) bool {
	decide := operatorNamed(operator)
	return decide != nil && decide(key, value)
}
