// Package localsts stands in for AWS STS on loopback, and makes tokens for it with the AWS SDK.
package localsts

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	certutil "k8s.io/client-go/util/cert"
)

// ClusterID is the cluster name that Flags gives the server.
const ClusterID = "local-cluster"

// Server answers GetCallerIdentity for the credentials that it issued, if the signature is right.
type Server struct {
	*httptest.Server
	// Requests counts what reached the server.
	Requests atomic.Int64
	// Fault, while set, answers in the server's place.
	Fault atomic.Pointer[http.HandlerFunc]

	callers sync.Map
}

type caller struct {
	ARN    string `json:"Arn"`
	UserID string `json:"UserId"`
	keys   aws.Credentials
}

// Start returns a running server. Close stops it.
func Start() *Server {
	s := &Server{}
	s.Server = httptest.NewTLSServer(http.HandlerFunc(s.serve))
	return s
}

// Flags make Tenantry send every AWS token here. The CA file is written to dir.
func (s *Server) Flags(dir string) ([]string, error) {
	ca, err := certutil.EncodeCertificates(s.Certificate())
	if err != nil {
		return nil, err
	}
	path := filepath.Join(dir, "sts-ca.crt")
	return []string{"--aws-cluster-id=" + ClusterID, "--aws-sts-endpoint=" + s.URL, "--aws-sts-ca-file=" + path}, os.WriteFile(path, ca, 0o600)
}

// Issue returns new credentials for a caller, whose ARN is written as STS reports it.
func (s *Server) Issue(arn string) aws.Credentials {
	issued := caller{ARN: arn, UserID: "AIDA" + rand.Text()[:17], keys: aws.Credentials{AccessKeyID: "AKIA" + rand.Text()[:16], SecretAccessKey: rand.Text()}}
	if strings.Contains(arn, ":sts::") {
		issued.UserID += ":" + arn[strings.LastIndexByte(arn, '/')+1:]
		issued.keys.SessionToken = rand.Text() + "+/="
	}
	s.callers.Store(issued.keys.AccessKeyID, issued)
	return issued.keys
}

func (s *Server) serve(w http.ResponseWriter, request *http.Request) {
	s.Requests.Add(1)
	if fault := s.Fault.Load(); fault != nil {
		(*fault)(w, request)
		return
	}
	query := request.URL.Query()
	accessKeyID, scope, _ := strings.Cut(query.Get("X-Amz-Credential"), "/")
	found, known := s.callers.Load(accessKeyID)
	issued, _ := found.(caller)
	switch {
	case !known || query.Get("X-Amz-Security-Token") != issued.keys.SessionToken:
		Refuse(w, request, http.StatusForbidden, "InvalidClientTokenId")
	case query.Get("X-Amz-Signature") != signature(request, scope, issued.keys.SecretAccessKey):
		Refuse(w, request, http.StatusForbidden, "SignatureDoesNotMatch")
	default:
		_ = json.NewEncoder(w).Encode(map[string]map[string]caller{"GetCallerIdentityResponse": {"GetCallerIdentityResult": issued}})
	}
}

// Refuse answers with an error of STS. Like a real one, its message quotes the request.
func Refuse(w http.ResponseWriter, request *http.Request, status int, code string) {
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(map[string]map[string]string{"Error": {"Code": code, "Message": "The request was " + request.URL.RawQuery}})
}

// signature computes Signature Version 4 from the request as it arrived, without the SDK that signed it.
func signature(request *http.Request, scope, secret string) string {
	query := request.URL.Query()
	query.Del("X-Amz-Signature")
	signedHeaders := query.Get("X-Amz-SignedHeaders")
	lines := []string{request.Method, request.URL.EscapedPath(), strings.ReplaceAll(query.Encode(), "+", "%20")}
	for name := range strings.SplitSeq(signedHeaders, ";") {
		value := request.Header.Get(name)
		if name == "host" {
			value = request.Host
		}
		lines = append(lines, name+":"+value)
	}
	canonical := strings.Join(append(lines, "", signedHeaders, digest("")), "\n")
	toSign := strings.Join([]string{"AWS4-HMAC-SHA256", query.Get("X-Amz-Date"), scope, digest(canonical)}, "\n")

	key := []byte("AWS4" + secret)
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}
