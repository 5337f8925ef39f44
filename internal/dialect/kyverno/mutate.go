package kyverno

import "sanmon.dev/sanmon/internal/doc"

func (c *ruleCompiler) mutation(path doc.Path) action {
	c.Errorf(path.Child("mutate"), "is not supported yet")
	return nil
}

func (c *ruleCompiler) generation(path doc.Path) action {
	c.Errorf(path, "is not supported yet")
	return nil
}
