package capsule

import (
	"bufio"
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
	sigsyaml "sigs.k8s.io/yaml"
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
	var objects []Object
	number := 0
	source := func() string { return fmt.Sprintf("%s, document %d", name, number) }
	// YAML counts a lone CR as a line end, and the reader that splits documents does not.
	parts := yaml.NewYAMLReader(bufio.NewReader(strings.NewReader(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)))))
	for {
		part, err := parts.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		var documents []json.RawMessage
		if err == nil {
			documents, err = toJSON(part)
		}
		if err != nil {
			number++
			return nil, fmt.Errorf("%s: %w", source(), err)
		}
		for _, document := range documents {
			if number++; string(document) == "null" {
				continue
			}
			if repeated, _ := kjson.UnmarshalStrict(document, new(any), kjson.DisallowDuplicateFields); len(repeated) > 0 {
				return nil, fmt.Errorf("%s: %w; remove one", source(), repeated[0])
			}
			found, err := unpack(source(), document, metav1.TypeMeta{}, 0)
			if err != nil {
				return nil, err
			}
			objects = append(objects, found...)
		}
	}
}

// toJSON reads what lies between two separators: JSON values in a row, or one YAML document.
func toJSON(part []byte) ([]json.RawMessage, error) {
	var values []json.RawMessage
	for decoder := json.NewDecoder(bytes.NewReader(part)); ; {
		var value json.RawMessage
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values, nil
		} else if err != nil {
			break
		}
		values = append(values, value)
	}

	// Kubernetes' converter would drop a repeated key's first value, and all after the document's end.
	// Either may be a whole tenant.
	decoder := yamlv3.NewDecoder(bytes.NewReader(part))
	var repeated *yamlv3.TypeError
	switch err := decoder.Decode(new(any)); {
	case errors.As(err, &repeated):
		return nil, fmt.Errorf("%s; remove one, or put --- between the documents", repeated.Errors[0])
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case !errors.Is(decoder.Decode(new(any)), io.EOF):
		return nil, errors.New("more follows its end; put --- between the documents")
	}
	document, err := sigsyaml.YAMLToJSON(part)
	return []json.RawMessage{document}, err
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
