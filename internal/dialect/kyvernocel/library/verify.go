package library

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"sanmon.dev/sanmon/internal/doc"
)

// The variables of an ImageValidatingPolicy. No expression can spell [VerifierVariable]: it is the hidden receiver of the functions.
const (
	Images           = "images"
	Attestors        = "attestors"
	Attestations     = "attestations"
	VerifierVariable = "@verifier"
)

// The functions that check signatures.
const (
	VerifySignatures   = "verifyImageSignatures"
	VerifyAttestations = "verifyAttestationSignatures"
)

// Verifier answers the functions of an ImageValidatingPolicy. Attestors and attestations go by their names.
type Verifier interface {
	// Signatures and Attestations count the attestors that signed.
	Signatures(image string, attestors []string) (int, error)
	Attestations(image, attestation string, attestors []string) (int, error)
	Payload(image, attestation string) (any, error)
	Metadata(image string) (doc.Object, error)
}

// VerifierValue returns the value of [VerifierVariable].
func VerifierValue(verifier Verifier) ref.Val {
	return opaque[Verifier]{hostType("verifier"), verifier}
}

// VerifyingEffects is what [VerifyingOptions] adds to [Effects].
func VerifyingEffects() []string {
	return []string{VerifySignatures, VerifyAttestations, "extractPayload", "getImageData"}
}

// VerifyingOptions returns what only an ImageValidatingPolicy has.
func VerifyingOptions() []cel.EnvOption {
	self, list := hostType("verifier"), cel.ListType(cel.DynType)
	options := []cel.EnvOption{
		cel.Variable(VerifierVariable, self), cel.Variable(Images, cel.MapType(cel.StringType, cel.ListType(cel.StringType))),
		cel.Variable(Attestors, cel.MapType(cel.StringType, cel.DynType)), cel.Variable(Attestations, stringMapType()),
	}
	declare := func(name string, returns *cel.Type, call func(Verifier, []ref.Val) (any, error), parameters ...*cel.Type) {
		addReceiver := func(builder cel.MacroExprFactory, _ ast.Expr, args []ast.Expr) (ast.Expr, *common.Error) {
			return builder.NewMemberCall(name, builder.NewIdent(VerifierVariable), args...), nil
		}
		options = append(options, cel.Macros(cel.GlobalMacro(name, len(parameters), addReceiver)),
			method(name, overload{append([]*cel.Type{self}, parameters...), returns, func(args ...ref.Val) ref.Val {
				return result(call(unwrap[Verifier](args[0]), args[1:]))
			}}))
	}
	declare(VerifySignatures, cel.IntType, func(v Verifier, args []ref.Val) (any, error) {
		return v.Signatures(text(args[0]), attestorNames(args[1]))
	}, cel.StringType, list)
	declare(VerifyAttestations, cel.IntType, func(v Verifier, args []ref.Val) (any, error) {
		return v.Attestations(text(args[0]), text(args[1]), attestorNames(args[2]))
	}, cel.StringType, cel.StringType, list)
	declare("extractPayload", cel.DynType, func(v Verifier, args []ref.Val) (any, error) {
		return v.Payload(text(args[0]), text(args[1]))
	}, cel.StringType, cel.StringType)
	declare("getImageData", cel.DynType, func(v Verifier, args []ref.Val) (any, error) { return v.Metadata(text(args[0])) }, cel.StringType)
	return options
}

// attestorNames gives "" for an element that is no attestor.
func attestorNames(list ref.Val) (names []string) {
	for _, element := range elements(list) {
		name := ""
		if attestor, ok := element.(traits.Mapper); ok {
			name = text(attestor.Get(types.String("name")))
		}
		names = append(names, name)
	}
	return names
}
