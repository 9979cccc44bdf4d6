package capsule

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	yamlv3 "go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
)

const (
	maxFileBytes = 64 << 20
	maxListDepth = 8
)

// Object is one manifest.
type Object struct {
	metav1.PartialObjectMetadata
	// Source says where it was read.
	Source string
	JSON   []byte
}

// Read returns the objects in a file of YAML documents or JSON values, with lists unpacked.
func Read(name string, file io.Reader) ([]Object, error) {
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	if len(data) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB; split it", name, maxFileBytes>>20)
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(encoding.UTF8Validator), data); err != nil {
		return nil, fmt.Errorf("%s: save it as UTF-8: %w", name, err)
	}
	if err := repeatedKeys(data); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	var objects []Object
	decoder := yaml.NewYAMLOrJSONDecoder(bytes.NewReader(data), len(data)+1)
	for number := 1; ; number++ {
		source := fmt.Sprintf("%s, document %d", name, number)
		var document json.RawMessage
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		if len(document) == 0 || string(document) == "null" {
			continue
		}
		// JSON that is not also YAML, as with several values in a row, has passed repeatedKeys unread.
		if repeated, _ := kjson.UnmarshalStrict(document, new(any), kjson.DisallowDuplicateFields); len(repeated) > 0 {
			return nil, fmt.Errorf("%s: %w; remove one", source, repeated[0])
		}
		found, err := unpack(source, document, metav1.TypeMeta{}, 0)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
}

// repeatedKeys finds what Kubernetes' decoder would settle by dropping the first value, which may be a whole tenant.
// Other faults are left to that decoder.
func repeatedKeys(data []byte) error {
	decoder := yamlv3.NewDecoder(bytes.NewReader(data))
	for {
		err := decoder.Decode(new(any))
		if repeated := (*yamlv3.TypeError)(nil); errors.As(err, &repeated) {
			return fmt.Errorf("%s; remove one, or put --- between the documents", repeated.Errors[0])
		} else if err != nil {
			return nil
		}
	}
}

func unpack(source string, document []byte, implied metav1.TypeMeta, depth int) ([]Object, error) {
	var envelope struct {
		metav1.PartialObjectMetadata `json:",inline"`
		Items                        []json.RawMessage `json:"items"`
	}
	envelope.TypeMeta = implied
	if bytes.HasPrefix(document, []byte("[")) {
		// A bare array, as jq .items leaves it.
		document = fmt.Appendf(nil, `{"apiVersion":"v1","kind":"List","items":%s}`, document)
	}
	if !yaml.IsJSONBuffer(document) {
		return nil, fmt.Errorf("%s is not a Kubernetes object", source)
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(document, &envelope); err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	itemKind, isList := strings.CutSuffix(envelope.Kind, "List")
	switch {
	case envelope.Kind == "" || envelope.APIVersion == "":
		return nil, fmt.Errorf("%s needs an apiVersion and a kind", source)
	case !isList:
		return []Object{{PartialObjectMetadata: envelope.PartialObjectMetadata, Source: source, JSON: document}}, nil
	case depth == maxListDepth:
		return nil, fmt.Errorf("%s: lists are nested more than %d deep", source, maxListDepth)
	}
	var objects []Object
	for i, item := range envelope.Items {
		// An API server leaves the kind out of the items of a built-in list.
		found, err := unpack(fmt.Sprintf("%s, item %d", source, i+1), item, metav1.TypeMeta{APIVersion: envelope.APIVersion, Kind: itemKind}, depth+1)
		if err != nil {
			return nil, err
		}
		objects = append(objects, found...)
	}
	return objects, nil
}
