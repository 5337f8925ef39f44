package library

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/image"
)

type imageDataKey struct{}

// WithImageData supplies what image.GetMetadata answers, by the reference as the policy spells it.
func WithImageData(ctx context.Context, images map[string]doc.Object) context.Context {
	return context.WithValue(ctx, imageDataKey{}, images)
}

// imageData is what policies see of an image: through image.GetMetadata by the JSON names, through getImageData by the Go names.
type imageData struct {
	Image         string         `json:"image"`
	ResolvedImage string         `json:"resolvedImage"`
	Registry      string         `json:"registry"`
	Repository    string         `json:"repository"`
	Identifier    string         `json:"identifier"`
	Tag           string         `json:"tag,omitempty"`
	Digest        string         `json:"digest"`
	ImageIndex    doc.Object     `json:"imageIndex,omitempty"`
	Manifest      *v1.Manifest   `json:"manifest"`
	ConfigData    *v1.ConfigFile `json:"config"`
}

func describe(ctx context.Context, lookup image.Lookup) (*imageData, error) {
	description, err := lookup.Describe(ctx)
	if err != nil {
		return nil, err
	}
	// Describe has done both of these.
	digest, _ := lookup.Digest(ctx)
	parsed, _ := name.ParseReference(lookup.Reference)
	repository := parsed.Context()
	data := &imageData{
		Image: lookup.Reference, ResolvedImage: repository.Name() + "@" + digest, Registry: repository.RegistryStr(),
		Repository: repository.RepositoryStr(), Identifier: parsed.Identifier(), Tag: identifierOf[name.Tag](parsed), Digest: digest,
	}
	if data.Tag != "" {
		data.ResolvedImage = repository.Name() + ":" + data.Tag + "@" + digest
	}
	if description.Index != nil {
		err = json.Unmarshal(description.Index, &data.ImageIndex)
	}
	return data, errors.Join(err, json.Unmarshal(description.Manifest, &data.Manifest), json.Unmarshal(description.Config, &data.ConfigData))
}

func metadata(ctx context.Context, lookup image.Lookup) (doc.Object, error) {
	supplied, _ := ctx.Value(imageDataKey{}).(map[string]doc.Object)
	if data, ok := supplied[lookup.Reference]; ok {
		return data, nil
	}
	data, err := describe(ctx, lookup)
	if err != nil {
		return nil, err
	}
	return data.byJSONName()
}

// byJSONName makes every number a double, as Kyverno does.
func (d *imageData) byJSONName() (fields doc.Object, err error) {
	encoded, err := json.Marshal(d)
	if err == nil {
		err = json.Unmarshal(encoded, &fields)
	}
	return fields, err
}

// ImageData returns what getImageData does. Kyverno has only the Go names, which authors do not expect, so it has both.
func ImageData(ctx context.Context, lookup image.Lookup) (doc.Object, error) {
	data, err := describe(ctx, lookup)
	if err != nil {
		return nil, err
	}
	fields, err := data.byJSONName()
	if err != nil {
		return nil, err
	}
	named := doc.Get[doc.Object](byGoName(reflect.ValueOf(data)))
	// Kyverno's struct embeds one of each name.
	named["ImageReference"] = maps.Clone(named)
	maps.Copy(fields, named)
	fields["ImageDescriptor"] = named
	return fields, nil
}

func byGoName(value reflect.Value) any {
	if moment, ok := reflect.TypeAssert[time.Time](value); ok {
		return moment
	}
	switch value.Kind() {
	case reflect.Pointer:
		if value.IsNil() {
			return nil
		}
		return byGoName(value.Elem())
	case reflect.Struct:
		fields := doc.Object{}
		for field, member := range value.Fields() {
			if field.IsExported() {
				fields[field.Name] = byGoName(member)
			}
		}
		return fields
	case reflect.Map:
		entries := doc.Object{}
		for key, member := range value.Seq2() {
			entries[key.String()] = byGoName(member)
		}
		return entries
	case reflect.Slice:
		list := []any{}
		for _, element := range value.Seq2() {
			list = append(list, byGoName(element))
		}
		return list
	case reflect.String:
		return value.String()
	case reflect.Int, reflect.Int64:
		return value.Int()
	default:
		return value.Interface()
	}
}
