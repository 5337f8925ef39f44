package library

import (
	"bytes"
	"compress/gzip"
	"crypto"
	_ "crypto/md5"
	_ "crypto/sha1"
	_ "crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"sigs.k8s.io/yaml"

	lang "sanmon.dev/sanmon/internal/lang/cel"
	"sanmon.dev/sanmon/internal/policy"
)

// maxDecompressed bounds what a few kilobytes in a request can make the process allocate.
const maxDecompressed = 16 << 20

// The parsers make every number a double, as policies written for Kyverno expect.
func encodingFunctions() []cel.EnvOption {
	anything := []*cel.Type{cel.DynType}
	return []cel.EnvOption{
		hashFunction("md5", crypto.MD5), hashFunction("sha1", crypto.SHA1), hashFunction("sha256", crypto.SHA256),
		function(overload{anything, cel.StringType, func(args ...ref.Val) ref.Val {
			tree, err := lang.Document(args[0])
			if err != nil {
				return types.WrapErr(err)
			}
			encoded, err := json.Marshal(tree)
			return result(string(encoded), err)
		}}, "json.marshal"),
		function(overload{anything, cel.DynType, ofText(func(content []byte) (value any, err error) {
			err = json.Unmarshal(content, &value)
			return value, err
		})}, "json.unmarshal"),
		function(fromString(cel.DynType, func(content string) ref.Val {
			var value any
			err := yaml.Unmarshal([]byte(content), &value)
			return result(value, err)
		}), "yaml.parse"),
		function(overload{anything, cel.BytesType, ofText(compress)}, "gzip.compress"),
		function(overload{[]*cel.Type{cel.BytesType}, cel.StringType, func(args ...ref.Val) ref.Val {
			return result(decompress(unwrap[[]byte](args[0])))
		}}, "gzip.decompress"),
		function(fromString(cel.DynType, func(content string) ref.Val { return result(decodeX509(content)) }), "x509.decode"),
	}
}

func hashFunction(name string, algorithm crypto.Hash) cel.EnvOption {
	return function(fromString(cel.StringType, func(content string) ref.Val {
		hash := algorithm.New()
		hash.Write([]byte(content))
		return types.String(hex.EncodeToString(hash.Sum(nil)))
	}), name, "hash."+name)
}

// ofText is the code of a function that is declared to take anything, but needs a string.
func ofText(call func([]byte) (any, error)) func(...ref.Val) ref.Val {
	return func(args ...ref.Val) ref.Val {
		content, err := native[string](args[0])
		if err != nil {
			return types.WrapErr(err)
		}
		return result(call([]byte(content)))
	}
}

func compress(content []byte) (any, error) {
	var compressed bytes.Buffer
	writer := gzip.NewWriter(&compressed)
	_, err := writer.Write(content)
	err = errors.Join(err, writer.Close())
	return compressed.Bytes(), err
}

func decompress(compressed []byte) (string, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(io.LimitReader(reader, maxDecompressed+1))
	if len(content) > maxDecompressed {
		return "", fmt.Errorf("%w: gzip.decompress yields more than %d MiB", policy.ErrBudget, maxDecompressed>>20)
	}
	return string(content), err
}
