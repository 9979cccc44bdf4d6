package localcluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

const auditLog = "audit.log"

// Reviews are sent as creates, but store nothing.
const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: None
  resources: [{group: authentication.k8s.io}, {group: authorization.k8s.io}]
- level: Metadata
  verbs: [create, update, patch, delete, deletecollection]
`

func (c *ControlPlane) prepareAudit() ([]string, error) {
	policy := c.path("audit-policy.yaml")
	return []string{
		"--audit-policy-file=" + policy,
		"--audit-log-path=" + c.path(auditLog),
		// In megabytes. A rotation would hide earlier writes.
		"--audit-log-maxsize=100000",
	}, os.WriteFile(policy, []byte(auditPolicy), 0o600)
}

// Writes returns every write request that a user has sent to kube-apiserver, oldest first, with refused
// ones and Lease renewals. A request is recorded just after its response. It needs Options.AuditWrites.
func (c *ControlPlane) Writes(user string) ([]auditv1.Event, error) {
	if !c.options.AuditWrites {
		return nil, errors.New("the cluster was started without AuditWrites")
	}
	content, err := os.ReadFile(c.path(auditLog))
	if err != nil {
		return nil, err
	}
	var writes []auditv1.Event
	// The last line may be half written.
	for line := range bytes.Lines(content[:bytes.LastIndexByte(content, '\n')+1]) {
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, fmt.Errorf("read %s: %w", c.path(auditLog), err)
		}
		if event.User.Username == user {
			writes = append(writes, event)
		}
	}
	return writes, nil
}
