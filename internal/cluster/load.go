package cluster

import (
	"context"
	"fmt"
	"maps"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"sanmon.dev/sanmon/internal/cluster/background"
	"sanmon.dev/sanmon/internal/cluster/bypass"
	"sanmon.dev/sanmon/internal/cluster/catalog"
	"sanmon.dev/sanmon/internal/cluster/feed"
	"sanmon.dev/sanmon/internal/cluster/live"
	"sanmon.dev/sanmon/internal/cluster/registration"
	"sanmon.dev/sanmon/internal/cluster/watch"
	"sanmon.dev/sanmon/internal/doc"
	"sanmon.dev/sanmon/internal/globalcontext"
	"sanmon.dev/sanmon/internal/kube"
	"sanmon.dev/sanmon/internal/kyvernoconfig"
	"sanmon.dev/sanmon/internal/policy"
	"sanmon.dev/sanmon/internal/webhook"
)

const (
	// loadPause gathers a burst of changes into one load.
	loadPause = 5 * time.Millisecond
	// globalsInterval is how often GlobalContextEntries are checked for a refresh that is due.
	globalsInterval = 5 * time.Second
)

// state is all that a replica has loaded at one moment.
type state struct {
	background.State
	// registered holds the webhook configurations, validating and mutating. One that is missing is nil.
	registered [2]doc.Object
}

// loader turns what the watches deliver into states.
type loader struct {
	*server
	feed           *feed.Feed
	compiler       *catalog.Compiler
	kyvernoConfig  *watch.Mirror
	configurations [2]*watch.Mirror

	// last is the latest state, published or not, and excludedBy the ConfigMap that went into it.
	last       state
	excludedBy doc.Object
	reported   map[notice]bool
}

func (s *server) load(ctx context.Context) {
	configMaps := schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
	l := &loader{
		server: s, feed: feed.Start(ctx, s.watching("definition"), s.watching("policy")), compiler: catalog.NewCompiler(s.Catalog),
		kyvernoConfig: watch.Start(ctx, watch.Source{Resource: configMaps, Namespace: s.KyvernoConfig.Namespace, Name: s.KyvernoConfig.Name}, s.watching("policy")),
	}
	for i, phase := range []webhook.Phase{webhook.Validate, webhook.Mutate} {
		l.configurations[i] = watch.Start(ctx, watch.Source{Resource: registration.Resource(phase), Name: s.Registration.Name}, s.watching("registration"))
	}
	for {
		changed, cached := s.changed.Next(), s.cluster.Changed()
		l.step(ctx)
		if s.current.Load() != nil {
			cached = nil
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-cached:
		}
		time.Sleep(loadPause)
	}
}

func (l *loader) step(ctx context.Context) {
	stored, config := l.feed.Snapshot(ctx), l.kyvernoConfig.Contents()
	if stored == nil || config == nil {
		return
	}
	l.update(ctx, stored, config.Get(l.KyvernoConfig.Namespace, l.KyvernoConfig.Name))
	first := l.current.Load() == nil
	if err := l.cluster.Loaded(); first && err != nil {
		l.starting.Store(&err)
		return
	}
	for i, mirror := range l.configurations {
		if contents := mirror.Contents(); contents != nil {
			l.last.registered[i] = contents.Get("", l.Registration.Name)
		}
	}
	// The rules go first, so that whoever sees the epoch finds them.
	l.current.Store(new(l.last))
	for _, configuration := range l.last.registered {
		if stamp := registration.StampOf(configuration); stamp.Epoch > l.epoch.Load() && stamp.MetBy(stored) {
			l.epoch.Store(stamp.Epoch)
		}
	}
	l.published.Notify()
	if first {
		// Listing and compiling need several times the memory of their result.
		debug.FreeOSMemory()
	}
}

// update redoes only what a change calls for. Most are to a status, and call for nothing.
func (l *loader) update(ctx context.Context, stored *feed.Snapshot, configMap doc.Object) {
	earlier := l.last.Stored
	l.last.Stored = stored
	edited := earlier == nil || earlier.Digest != stored.Digest
	excluded := earlier == nil || !doc.Equal(configMap, l.excludedBy)
	if !edited && !excluded && earlier.Types == stored.Types {
		return
	}
	if edited {
		l.last.Compiled = l.compiler.Compile(stored.Objects)
	}
	l.excludedBy = configMap
	if configMap == nil {
		configMap = kyvernoDefaults()
	}
	var exclusions policy.Build
	config := kyvernoconfig.Compile(&exclusions, &policy.Source{Object: configMap})
	rules := config.Restrict(l.backstop.Rules(stored, l.last.Compiled))
	needs := live.NeedsOf(stored, slices.Concat(rules, config.Restrict(l.last.Compiled.Background)), l.last.Compiled.Config)
	l.cluster.Configure(ctx, stored.Types, needs)
	if edited || excluded {
		open := bypass.OpenIn(stored, time.Now())
		l.last.Exclusions, l.last.Judges = config, l.court.NewSet(rules, open)
		l.report(&needs, open, exclusions.Diagnostics)
	}
}

// kyvernoDefaults is the ConfigMap of a stock installation, less the entries about Kyverno's own objects.
func kyvernoDefaults() doc.Object {
	filters := "[*/*,kube-system,*][*/*,kube-public,*][*/*,kube-node-lease,*]"
	for kind := range strings.FieldsSeq(`APIService/* Binding ClusterEphemeralReport EphemeralReport Event Node/* Pod/binding
		ReplicaSet/* SelfSubjectAccessReview SubjectAccessReview TokenReview`) {
		filters += "[" + kind + ",*,*]"
	}
	return doc.Object{"data": doc.Object{"resourceFilters": filters, "excludeGroups": "system:nodes"}}
}

// notice is something to log once, for as long as it holds.
type notice struct{ message, subject, detail string }

func (l *loader) report(needs *live.Needs, open bypass.List, exclusions []policy.Diagnostic) {
	compiled, holding := l.last.Compiled, map[notice]bool{}
	tell := func(message, subject string, details []string, more ...any) {
		n := notice{message, subject, strings.Join(details, "; ")}
		if len(details) > 0 && !l.reported[n] && !holding[n] {
			l.Log.Warn(message, append([]any{"object", subject, "reason", n.detail}, more...)...)
		}
		holding[n] = true
	}
	for _, key := range slices.Sorted(maps.Keys(compiled.Faults)) {
		tell("a policy is not enforced as written", key, compiled.Faults[key])
	}
	for _, rule := range compiled.Rules {
		tell("a constraint reads kinds that no Config or SyncSet lists, and sees none of them", catalog.KeyOf(rule), needs.NotSynced(rule))
	}
	if l.excludedBy != nil {
		tell("Kyverno's policies skip what a ConfigMap excludes", l.KyvernoConfig.String(), []string{fmt.Sprint("resourceVersion ", watch.VersionOf(l.excludedBy))})
	}
	for _, object := range l.last.Stored.Objects {
		if object.Kind.Kind == "PolicyException" && compiled.Faults[object.Key] == nil && l.Catalog.ExceptionNamespaces.Match(kube.Namespace(object.Stored)) {
			tell("an exception is in force", object.Key, []string{"its namespace is among --exception-namespace"})
		}
	}
	for _, diagnostic := range exclusions {
		tell("one of Kyverno's settings has no effect", l.KyvernoConfig.String(), []string{diagnostic.Message})
	}
	for _, b := range open {
		tell("a bypass is open", b.Name, []string{b.Reason}, "openedBy", b.OpenedBy, "until", b.Closes, "namespaces", b.Namespaces, "policies", b.Policies)
	}
	l.reported = holding
	l.metrics.Loaded(len(compiled.Rules))
	l.metrics.broken.Set(float64(len(compiled.Faults)))
	l.Log.Info("policies loaded", "objects", len(l.last.Stored.Objects), "rules", len(compiled.Rules))
}

// refreshGlobals loads the GlobalContextEntries that make a call before a request has to wait for it.
func (s *server) refreshGlobals(ctx context.Context) {
	for watch.Sleep(ctx, globalsInterval) {
		if current := s.current.Load(); current != nil {
			s.loadGlobals(ctx, current)
		}
	}
}

func (s *server) loadGlobals(ctx context.Context, current *state) {
	ctx, cancel := context.WithTimeout(ctx, s.Registration.Timeout)
	defer cancel()
	var calls sync.WaitGroup
	for _, entry := range current.Stored.Of(feed.KyvernoGroup, globalcontext.Kind().Kind) {
		if doc.Get[any](entry.Stored, "spec", "apiCall") != nil {
			// The entry's status and its readers report a failure.
			calls.Go(func() { _, _ = s.court.World.Globals.Get(ctx, kube.Name(entry.Stored), "") })
		}
	}
	calls.Wait()
}
