package cel

import (
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
)

// userInfo is mentioned by an expression that selects it, in whichever notation.
const userInfo = "request.userInfo"

// ReadsUser reports whether an expression compiled so far asks who makes the request, or what they may do.
func (c *Compiler) ReadsUser() bool {
	return c.Mentions(userInfo, requestResourceName) || c.Mentions(authorizerName) && !c.Mentions("serviceAccount")
}

func selectsUser(e ast.Expr) bool {
	switch e.Kind() {
	case ast.SelectKind:
		return e.AsSelect().FieldName() == "userInfo" && e.AsSelect().Operand().AsIdent() == requestName
	case ast.CallKind:
		args := e.AsCall().Args()
		return len(args) == 2 && args[0].AsIdent() == requestName && args[1].AsLiteral() == types.String("userInfo")
	default:
		return false
	}
}
