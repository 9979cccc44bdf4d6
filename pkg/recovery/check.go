package recovery

import (
	"cmp"
	"context"
	"crypto/rand"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenantry/tenantry/pkg/store"
)

// check reads both sides, publishes a verdict, and brings the two in step unless that is an admin's decision.
func (g *Guard) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	loads, contents, err := g.read(ctx)
	if err != nil {
		return err
	}
	// A store that never held anything carries on from the cluster's position, and leaves the mark for whatever is restored.
	unused := !g.state.Used && !g.state.Held && contents == ""
	if unused || g.state.revision == 0 {
		fresh := state{position: g.state.reaching(g.mark.position), revision: g.state.revision}
		fresh.Identity = cmp.Or(fresh.Identity, rand.Text())
		if err := g.writeState(ctx, fresh); err != nil {
			return err
		}
	}

	behind := g.mark.Identity != "" && (g.mark.Identity != g.state.Identity || g.mark.Changes > g.state.Changes)
	outdated := behind && contents != g.mark.contents
	switch {
	case g.mark.confirmed && (g.state.Held && g.mark.hold != "" || !g.state.Held && !outdated && !unused):
		return g.confirm(ctx, loads, contents)
	case g.state.Held || outdated:
		return g.hold(ctx, loads)
	}
	g.publish(loads, nil)
	switch {
	case unused && g.mark.hold != "":
		return g.writeMark(ctx, g.mark.position, g.mark.contents, "")
	case !unused && (behind || contents != g.mark.contents || g.mark.hold != ""):
		return g.checkpoint(ctx, contents, 0)
	}
	return nil
}

// read takes the mark before the state, since another replica writes them the other way round.
func (g *Guard) read(ctx context.Context) (loads int64, contents string, err error) {
	if err := g.DB.WaitFor(ctx, 1); err != nil {
		return 0, "", err
	}
	loads = g.DB.Loads()
	mark, err := g.readMark(ctx)
	if err != nil {
		return 0, "", err
	}
	state, err := g.readState(ctx)
	if err != nil {
		return 0, "", err
	}
	if err := g.DB.Sync(ctx); err != nil {
		return 0, "", err
	}
	if contents, err = g.contents(loads); err == nil {
		g.mark, g.state = mark, state
	}
	return loads, contents, err
}

// contents returns the digest of the mirror, unless that has been loaded again.
func (g *Guard) contents(loads int64) (string, error) {
	var objects []store.Object
	g.DB.View(func(view store.View) { objects, g.revision = view.Objects(), view.Revision })
	if g.DB.Loads() != loads {
		return "", errOvertaken
	}
	return g.digester.digest(objects, loads)
}

// checkpoint puts the cluster ahead of every snapshot that was saved before the call.
func (g *Guard) checkpoint(ctx context.Context, contents string, epochs int64) error {
	next := state{position: g.state.reaching(g.mark.position), Used: true}
	next.Changes++
	next.Epoch += epochs
	if err := g.writeState(ctx, next); err != nil {
		return err
	}
	return g.writeMark(ctx, next.position, contents, "")
}

// hold is kept in the store too, so that it outlasts admins' writes and the loss of the ConfigMap.
func (g *Guard) hold(ctx context.Context, loads int64) error {
	reason := g.holdError()
	g.publish(loads, reason)
	if !g.state.Held || g.mark.hold == "" {
		if err := g.writeMark(ctx, g.mark.position, g.mark.contents, reason.Error()); err != nil {
			return err
		}
		g.event(corev1.EventTypeWarning, "RecoveryHold", reason.Error())
	}
	held := g.state
	held.Held, held.Epoch = true, max(held.Epoch, g.mark.Epoch)
	return g.writeState(ctx, held)
}

// confirm starts a new epoch, in which the store's generations overwrite the cluster's later ones.
func (g *Guard) confirm(ctx context.Context, loads int64, contents string) error {
	if err := g.checkpoint(ctx, contents, 1); err != nil {
		return err
	}
	g.publish(loads, nil)
	g.event(corev1.EventTypeNormal, "RecoveryConfirmed", "A platform admin confirmed the store, and the cluster is being brought in line with it")
	return nil
}

// flush records what changed since the last check. The mirror has stopped by now, so nothing is read again.
func (g *Guard) flush(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushTimeout)
	defer cancel()
	last := g.verdict.Load()
	contents, err := g.contents(last.loads)
	if err != nil || last.hold != nil || contents == g.mark.contents || contents == "" && !g.state.Used {
		return err
	}
	return g.checkpoint(ctx, contents, 0)
}

func (g *Guard) event(eventType, reason, message string) {
	g.Recorder.Event(&corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: g.Namespace, Name: ConfigMapName, UID: g.mark.meta.UID},
		eventType, reason, message)
}
