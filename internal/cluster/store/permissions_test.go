//go:build unix

package store

import (
	"errors"
	"fmt"
	"testing"

	"github.com/simload/simload/internal/cluster/store/natsconn"
	"github.com/simload/simload/internal/testing/natstest"
)

// denying returns the options for a user who is denied one subject. verb is publish or subscribe.
func denying(verb, subject string) natstest.Options {
	return natstest.Options{User: "ada", Password: "sesame", Config: fmt.Sprintf(
		"authorization { users: [{ user: ada, password: sesame, permissions { %s { deny: [%q] } } }] }", verb, subject)}
}

func TestADeniedSubjectIsNamed(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		servers := start(t, denying("publish", "nothing"))
		for i, c := range []struct{ verb, denied, named string }{
			{"subscribe", "_INBOX.>", "_INBOX."},
			{"subscribe", "*.halt", ".halt"},
			{"subscribe", "*.keeper", ".keeper"},
			{"subscribe", "*.views.*", ".views."},
			{"subscribe", "*.queues.*", ".queues."},
			{"publish", "*.queues.*", ".queues."},
			{"publish", "_INBOX.>", "_INBOX."},
			{"publish", "*.keeper", ".keeper"},
			{"publish", "*.views.*", ".views."},
			{"publish", "*.history.>", ".history."},
			{"publish", "*.minutes.>", ".minutes."},
			{"publish", "*.hours.>", ".hours."},
			{"publish", "$KV.>", "$KV.simload_"},
			{"publish", "$O.*.C.>", "_objects.C."},
			{"publish", "$O.*.M.>", "_objects.M."},
			{"publish", "$JS.API.INFO", "$JS.API.INFO"},
			{"publish", "$JS.API.STREAM.INFO.>", "STREAM.INFO."},
			{"publish", "$JS.API.STREAM.CREATE.>", "STREAM.CREATE."},
			{"publish", "$JS.API.STREAM.PURGE.>", "STREAM.PURGE."},
			{"publish", "$JS.API.STREAM.MSG.GET.>", "MSG.GET."},
			{"publish", "$JS.API.STREAM.MSG.DELETE.>", "MSG.DELETE."},
			{"publish", "$JS.API.CONSUMER.CREATE.>", "CONSUMER.CREATE."},
			{"publish", "$JS.API.CONSUMER.DELETE.>", "CONSUMER.DELETE."},
			{"publish", "$JS.API.CONSUMER.MSG.NEXT.>", "MSG.NEXT."},
		} {
			t.Run(c.verb+" "+c.denied, func(t *testing.T) {
				servers.Reload(denying(c.verb, c.denied).Config)
				s, err := Connect(t.Context(), servers.Backend(fmt.Sprint("w", i)))
				if err == nil {
					defer s.Close()
					must(t, errors.Join(s.ServeHalts(nil), s.ServeViews()))
					err = s.CheckPermissions(t.Context())
				}
				wantError(t, err, natsconn.ErrDenied, "may not "+c.verb+" to")
				wantError(t, err, natsconn.ErrDenied, c.named)
			})
		}
	})
}

func TestCheckingPermissionsChangesNothing(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		s := connect(t, start(t, natstest.Options{}).Backend("w"))
		wantWorking(t, s)
		states := func() (all string) {
			for _, st := range s.allStreams() {
				info, err := st.fetchInfo(t.Context())
				must(t, err)
				all += fmt.Sprintln(st.name(), info.State.Msgs, info.State.LastSeq)
			}
			return all
		}
		before := states()
		must(t, s.CheckPermissions(t.Context()))
		if after := states(); after != before {
			t.Errorf("before:\n%safter:\n%s", before, after)
		}
	})
}

func TestAWithdrawnPermissionEndsAWatchAndMayComeBack(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		allowed := denying("publish", "nothing")
		servers, ctx := start(t, allowed), t.Context()
		s := connect(t, servers.Backend("w"))
		_, updates, err := s.Watch(ctx)
		must(t, err)
		servers.Reload(denying("subscribe", "_INBOX.>").Config)
		for err == nil {
			err = (<-updates).Err
		}
		wantError(t, err, natsconn.ErrDenied, "_INBOX.")

		servers.Reload(allowed.Config)
		for errors.Is(err, natsconn.ErrDenied) {
			must(t, s.sleep(ctx, retryPause))
			_, err = s.UpdateWorkspace(ctx, incrementSerial)
		}
		must(t, err)
	})
}

func TestTooFewSubscriptionsAreNamed(t *testing.T) {
	onBothVersions(t, func(t *testing.T, start starter) {
		s := connect(t, start(t, natstest.Options{Config: "max_subscriptions: 1"}).Backend("w"))
		wantError(t, s.CheckPermissions(t.Context()), natsconn.ErrDenied, "max_subscriptions")
	})
}
