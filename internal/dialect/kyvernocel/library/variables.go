package library

import (
	"maps"

	"github.com/google/cel-go/cel"
	admissioncel "k8s.io/apiserver/pkg/admission/plugin/cel"
	apiservercel "k8s.io/apiserver/pkg/cel"

	"sanmon.dev/sanmon/internal/doc"
)

// Exceptions is the variable that shows a policy what its exceptions allow.
const Exceptions = "exceptions"

const serviceAccountType = "user.ServiceAccount"

// Allowed returns the value of [Exceptions].
func Allowed(images, values []string) doc.Object {
	return doc.Object{"allowedImages": doc.List(images), "allowedValues": doc.List(values)}
}

// variables declares what every policy can read. Unlike in kube-apiserver, request holds the objects too.
func variables(env *cel.Env) (*cel.Env, error) {
	request, namespace := admissioncel.BuildRequestType(), admissioncel.BuildNamespaceType()
	maps.Copy(request.Fields, fields(apiservercel.DynType, "object", "oldObject"))
	exceptions := apiservercel.NewObjectType("kyverno.exceptions",
		fields(apiservercel.NewListType(apiservercel.StringType, -1), "allowedImages", "allowedValues"))
	account := apiservercel.NewObjectType(serviceAccountType, fields(apiservercel.StringType, "Name", "Namespace"))

	options, err := apiservercel.NewDeclTypeProvider(request, namespace, exceptions, account).EnvOptions(env.CELTypeProvider())
	if err != nil {
		return nil, err
	}
	for _, option := range append(options,
		cel.Variable("object", cel.DynType), cel.Variable("oldObject", cel.DynType), cel.Variable("request", request.CelType()),
		cel.Variable("namespaceObject", namespace.CelType()), cel.Variable(Exceptions, exceptions.CelType()),
	) {
		if env, err = option(env); err != nil {
			return nil, err
		}
	}
	return env, nil
}

func fields(of *apiservercel.DeclType, names ...string) map[string]*apiservercel.DeclField {
	declared := map[string]*apiservercel.DeclField{}
	for _, name := range names {
		declared[name] = apiservercel.NewDeclField(name, of, false, nil, nil)
	}
	return declared
}
