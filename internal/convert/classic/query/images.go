package query

import (
	"slices"

	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/schema"
)

// A marker is a call that stands for an object which CEL does not have. Only its fields can be written.
const (
	// variableMarker is a built-in variable as a whole.
	variableMarker = "{variable}"
	// imagesMarker is the images of a list of containers, by their names, and imageMarker is one of them.
	imagesMarker = "{images}"
	imageMarker  = "{image}"
)

func marker(name string, args ...*expr.Expr) *expr.Expr {
	return expr.Call(name, args...).As(&schema.Node{Form: schema.Object, Required: []string{name}})
}

func builtin(name string, members func(string) Value) Value {
	return Value{leaf: marker(variableMarker, expr.Lit(name)), members: members}
}

// Containers returns the lists of a Pod's containers.
func Containers() []string { return []string{"containers", "initContainers", "ephemeralContainers"} }

// PodTemplate returns the Pod, or the template of a controller. It is nil unless all kinds keep that in one place.
func (env *Env) PodTemplate() *expr.Expr {
	object := env.Object()
	for _, template := range []*expr.Expr{object, object.Field("spec", "template"), object.Field("spec", "jobTemplate", "spec", "template")} {
		podSpec := template.Field("spec")
		if len(podSpec.Schemas()) == len(object.Schemas()) && podSpec.AllSchemas(func(node *schema.Node) bool { return node.Type == "PodSpec" }) {
			return template
		}
	}
	return nil
}

func (env *Env) images() Value {
	template := env.PodTemplate()
	if template == nil {
		return env.unsupported("images", "the variable images, in a rule for kinds that keep their containers in different places,")
	}
	podSpec := template.Field("spec")
	return Choose(env.OperationIn(deleteOperation), Of(expr.None()), builtin("images", func(list string) Value {
		if !slices.Contains(Containers(), list) {
			return Of(expr.None())
		}
		return Of(marker(imagesMarker, podSpec.Field(list).Or(expr.List())))
	}))
}

// mergedImages is images.[a, b][]. Containers have different names, so one map can hold them all.
func mergedImages(items []Value) Value {
	var lists []*expr.Expr
	for _, item := range items {
		if item.choice == nil && item.leaf.IsCall(imagesMarker) {
			lists = append(lists, item.leaf.Args[0])
		}
	}
	return Of(listOf(marker(imagesMarker, Concat(lists...))))
}

func imageOf(container *expr.Expr) *expr.Expr {
	return marker(imageMarker, container.Field("image").Value())
}

// imageNamed is images.containers.name.
func imageNamed(containers, name *expr.Expr) Value {
	container := expr.Filter(containers, "container", func(c *expr.Expr) *expr.Expr { return expr.Eq(c.Field("name").Value(), name) }).At(expr.Lit(0))
	return Choose(container.Present(), Of(imageOf(container.Value())), null())
}

// NamesRegistry tells whether the reference to an image starts with a registry.
func NamesRegistry(image *expr.Expr) *expr.Expr {
	return image.Call("matches", expr.Lit("^(localhost|[^/]*[.:A-Z][^/]*)/"))
}

// imagePart takes a reference apart as Kyverno does: docker.io is the default registry, and library/ is not added.
func imagePart(image *expr.Expr, part string) Value {
	piece := func(text *expr.Expr, separator string, position int) *expr.Expr {
		return split(text, expr.Lit(separator)).At(expr.Lit(position))
	}
	named, digest := piece(image, "@", 0).Value(), piece(image, "@", 1)
	hasRegistry := NamesRegistry(image)
	registry := expr.If(hasRegistry, piece(image, "/", 0).Value(), expr.Lit("docker.io"))
	path := piece(expr.If(hasRegistry, named.Call("substring", expr.Add(named.Call("indexOf", expr.Lit("/")), expr.Lit(1))), named), ":", 0).Value()
	last := named.Call("find", expr.Lit("[^/]*$"))
	tag := piece(last, ":", 1)
	repository := expr.Add(registry, expr.Lit("/"), path)
	switch part {
	case "registry":
		return Of(registry)
	case "path":
		return Of(path)
	case "name":
		return Of(piece(last, ":", 0).Value())
	case "digest":
		return Of(digest)
	case "tag":
		return Choose(digest.Present(), Of(tag), Of(tag.Or(expr.Lit("latest"))))
	case "referenceWithTag":
		return Of(expr.Add(repository, expr.Lit(":"), tag.Or(expr.If(digest.Present(), expr.Lit(""), expr.Lit("latest")))))
	case "reference":
		return Of(expr.Add(repository, expr.If(digest.Present(), expr.Add(expr.Lit("@"), digest.Value()), expr.Add(expr.Lit(":"), tag.Or(expr.Lit("latest"))))))
	}
	// Such as jsonPointer: the marker stays, and the query is refused.
	return Of(marker(variableMarker, expr.Lit("images."+part)))
}

func split(text, separator *expr.Expr) *expr.Expr {
	return text.Call("split", separator).As(&schema.Node{Form: schema.List, Element: &schema.Node{Form: schema.String}})
}
