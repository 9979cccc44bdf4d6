package faults

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenantry/tenantry/test/harness"
)

func TestSecondServerOnTheDataDirectoryIsRefused(t *testing.T) {
	_, err := tenantry(t, nil, embedded()...)
	require.ErrorContains(t, err, "is in use by another process")
	harness.NewTeam(t).Workspace(t, "web")
}

func TestNearlyFullDiskRefusesWritesAndKeepsServing(t *testing.T) {
	reviveAfter(t)
	server, team := harness.Server(), harness.NewTeam(t)
	name := team.Workspace(t, "web")
	require.NoError(t, server.Stop())
	require.NoError(t, server.Start(t.Context(), fmt.Sprint("--data-dir-min-free-mib=", math.MaxInt64)))

	_, err := team.Owner.Workspaces().Create(t.Context(), team.Draft("more"), create)
	require.ErrorContains(t, err, "data directory is full")
	_, err = team.Owner.Workspaces().Get(t.Context(), name, get)
	require.NoError(t, err)
	health, _ := server.Get(t.Context(), "/healthz")
	assert.Contains(t, health, "[-]disk failed")
	assert.NotEmpty(t, save(t, embedded()))

	require.NoError(t, server.Stop())
	require.NoError(t, server.Start(t.Context()))
	team.Workspace(t, "more")
}
