// Package admission connects Tenantry to a cluster's admission chain: it keeps policies and webhook
// configurations there, and answers the webhook calls.
package admission

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"
)

// Handler answers AdmissionReviews. Callers are anonymous, so nothing in a request can be trusted.
// The response needs no UID.
type Handler func(ctx context.Context, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse

func (h Handler) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	if request.Method != http.MethodPost {
		http.Error(w, "only POST is served", http.StatusMethodNotAllowed)
		return
	}
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		http.Error(w, "reading the AdmissionReview: "+err.Error(), http.StatusBadRequest)
		return
	}
	if review.Request == nil {
		http.Error(w, "the AdmissionReview has no request", http.StatusBadRequest)
		return
	}
	response := *h(request.Context(), review.Request)
	response.UID = review.Request.UID
	answer := admissionv1.AdmissionReview{Response: &response}
	answer.SetGroupVersionKind(admissionv1.SchemeGroupVersion.WithKind("AdmissionReview"))
	w.Header().Set("Content-Type", "application/json")
	if err := json.NewEncoder(w).Encode(answer); err != nil {
		klog.V(2).InfoS("The caller of a webhook did not wait for the answer", "path", request.URL.Path, "err", err)
	}
}

// PatchOperation is one step of a JSON patch.
type PatchOperation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// Add sets the value at a JSON pointer, whose parent must exist. The value must have a JSON form.
func Add[T any](path string, value T) PatchOperation {
	return PatchOperation{Op: "add", Path: path, Value: mustMarshal(value)}
}

// Allow admits the object, with the changes if there are any.
func Allow(patch ...PatchOperation) *admissionv1.AdmissionResponse {
	response := &admissionv1.AdmissionResponse{Allowed: true}
	if len(patch) > 0 {
		response.Patch, response.PatchType = mustMarshal(patch), ptr.To(admissionv1.PatchTypeJSONPatch)
	}
	return response
}

// Refuse passes on an API error's code and reason, and reports any other error as an internal one.
func Refuse(err error) *admissionv1.AdmissionResponse {
	var known apierrors.APIStatus
	if !errors.As(err, &known) {
		known = apierrors.NewInternalError(err)
	}
	return &admissionv1.AdmissionResponse{Result: ptr.To(known.Status())}
}

func mustMarshal[T any](value T) []byte {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return data
}
