package expr

// Conjuncts returns the operands of e if it is a conjunction, or else e alone.
func (e *Expr) Conjuncts() []*Expr { return e.terms(OpAnd) }
