package spec

import "sanmon.dev/sanmon/internal/image"

// ContextEntry defines a variable. One source is set.
type ContextEntry struct {
	Name            string           `json:"name"`
	Variable        *Variable        `json:"variable"`
	ConfigMap       *ObjectName      `json:"configMap"`
	APICall         *APICall         `json:"apiCall"`
	GlobalReference *GlobalReference `json:"globalReference"`
	ImageRegistry   *ImageRegistry   `json:"imageRegistry"`
}

// Variable is a value, a query, or a query on a value.
type Variable struct {
	Value    any    `json:"value"`
	JMESPath string `json:"jmesPath"`
	Default  any    `json:"default"`
}

// APICall asks kube-apiserver or another service.
type APICall struct {
	URLPath  string     `json:"urlPath"`
	Service  *Service   `json:"service"`
	Method   string     `json:"method"`
	Data     []KeyValue `json:"data"`
	JMESPath string     `json:"jmesPath"`
	Default  any        `json:"default"`
}

// Service is an address outside the cluster's API.
type Service struct {
	URL      string     `json:"url"`
	CABundle string     `json:"caBundle"`
	Headers  []KeyValue `json:"headers"`
}

// KeyValue is a header, or a field of a request's body.
type KeyValue struct {
	Key   string `json:"key"`
	Value any    `json:"value"`
}

// GlobalReference reads a GlobalContextEntry, or entry.projection.
type GlobalReference struct {
	Name     string `json:"name"`
	JMESPath string `json:"jmesPath"`
}

// ImageRegistry reads an image's manifest and configuration.
type ImageRegistry struct {
	Reference                string             `json:"reference"`
	JMESPath                 string             `json:"jmesPath"`
	ImageRegistryCredentials *image.Credentials `json:"imageRegistryCredentials"`
}
