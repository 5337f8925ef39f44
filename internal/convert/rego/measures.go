package rego

import (
	"math"
	"strings"

	"github.com/open-policy-agent/opa/v1/ast"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/doc"
)

// amountPattern matches the number at the start of a text with a unit.
const amountPattern = "^" + expr.NumberSyntax

// measured has the built-ins that read amounts and addresses.
func (c *invocation) measured() value {
	switch c.name {
	case ast.UnitsParse.Name:
		return double(c.amount(c.text(0), "units", units()))
	case ast.UnitsParseBytes.Name:
		return double(c.amount(c.text(0).Call("lowerAscii"), "byteUnits", byteUnits()))
	case ast.NetCIDRContains.Name:
		c.loss("mapped-addresses", "CEL takes an IPv4 address that is written as IPv6 (::ffff:10.0.0.1) for no address at all")
		network, other := c.text(0), c.text(1)
		isAddress := expr.Call("isIP", other)
		c.guard(expr.And(expr.Call("isCIDR", network), expr.Or(isAddress, expr.Call("isCIDR", other))))
		parsed := expr.Call("cidr", network)
		return boolean(expr.If(isAddress, parsed.Call("containsIP", other), parsed.Call("containsCIDR", other)))
	}
	return nil
}

// amount multiplies out a number and its unit. Kubernetes' quantity() knows other units than OPA does.
func (c *invocation) amount(written *expr.Expr, name string, factors doc.Object) *expr.Expr {
	c.noteRounding()
	table := expr.Named(name, expr.Lit(factors))
	number := written.Call("find", expr.Named("amountPattern", expr.Lit(amountPattern)))
	unit := written.Call("substring", expr.Size(number))
	c.guard(expr.And(expr.Ne(number, expr.Lit("")), expr.In(unit, table)))
	if c.name == ast.UnitsParse.Name {
		// A thousandth has no exact double, so 300m would not equal 0.3.
		return expr.If(expr.Eq(unit, expr.Lit("m")), expr.Binary(expr.Call("double", number), "/", expr.Lit(1000.0)),
			expr.Binary(expr.Call("double", number), "*", table.At(unit).Value()))
	}
	return expr.Binary(expr.Call("double", number), "*", table.At(unit).Value())
}

func byteUnits() doc.Object {
	factors := doc.Object{"": 1.0}
	for i, prefix := range strings.Split("kmgtpe", "") {
		decimal, binary := math.Pow(1000, float64(i+1)), math.Pow(1024, float64(i+1))
		factors[prefix], factors[prefix+"b"], factors[prefix+"i"], factors[prefix+"ib"] = decimal, decimal, binary, binary
	}
	return factors
}

func units() doc.Object {
	factors := doc.Object{"": 1.0}
	for i, letter := range strings.Split("kmgtpe", "") {
		decimal, binary := math.Pow(1000, float64(i+1)), math.Pow(1024, float64(i+1))
		for _, prefix := range []string{letter, strings.ToUpper(letter)} {
			factors[prefix], factors[prefix+"i"], factors[prefix+"I"] = decimal, binary, binary
		}
	}
	factors["m"] = 0.001
	return factors
}
