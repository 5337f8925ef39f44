package podsecurity

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"sanmon.dev/sanmon/internal/doc"
)

const securityContext = "securityContext"

var probes = [...]string{"livenessProbe", "readinessProbe", "startupProbe"}

// check runs whole, then each for every container, then last. Any of them may be nil.
type check struct {
	id, control, reason string
	// reasons, if set, replaces reason where there are several different values.
	reasons    string
	restricted bool
	// linuxOnly checks leave Windows Pods alone since v1.25.
	linuxOnly bool
	// podToo gives the Pod's own securityContext to each, before the containers.
	podToo      bool
	whole, last func(*pod)
	each        func(*pod, *holder)
}

// allChecks is in the order of Kyverno's messages.
func allChecks() []check {
	return []check{
		{id: "allowPrivilegeEscalation", control: "Privilege Escalation", reason: "allowPrivilegeEscalation != false", restricted: true, linuxOnly: true, each: privilegeEscalation},
		{id: "appArmorProfile", control: "AppArmor", reason: "forbidden AppArmor profile", reasons: "forbidden AppArmor profiles", podToo: true, each: appArmorType, last: appArmorAnnotations},
		{id: "capabilities_baseline", control: "Capabilities", reason: "non-default capabilities", each: addsOnly(isDefaultCapability)},
		{id: "capabilities_restricted", control: "Capabilities", reason: "unrestricted capabilities", restricted: true, linuxOnly: true, whole: dropsAll, each: addsOnly(func(name string) bool { return name == "NET_BIND_SERVICE" })},
		{id: "hostNamespaces", control: "Host Namespaces", reason: "host namespaces", whole: hostNamespaces},
		{id: "hostPathVolumes", control: "HostPath Volumes", reason: "hostPath volumes", whole: hostPathVolumes},
		{id: "hostPorts", control: "Host Ports", reason: "hostPort", each: hostPorts},
		{id: "hostProbesAndHostLifecycle", reason: "probe or lifecycle host", each: handlerHosts},
		{id: "privileged", control: "Privileged Containers", reason: "privileged", each: privileged},
		{id: "procMount", control: "/proc Mount Type", reason: "procMount", each: procMount},
		{id: "restrictedVolumes", control: "Volume Types", reason: "restricted volume types", restricted: true, whole: volumeTypes},
		{id: "runAsNonRoot", control: "Running as Non-root", reason: "runAsNonRoot != true", restricted: true, podToo: true, each: nonRootNotFalse, last: nonRootIsSet},
		{id: "runAsUser", control: "Running as Non-root user", reason: "runAsUser=0", restricted: true, podToo: true, each: runAsUser},
		{id: "seLinuxOptions", control: "SELinux", reason: "seLinuxOptions", podToo: true, each: seLinux},
		{id: "seccompProfile_baseline", control: "Seccomp", reason: "seccompProfile", podToo: true, each: seccompBaseline},
		{id: "seccompProfile_restricted", control: "Seccomp", reason: "seccompProfile", restricted: true, linuxOnly: true, podToo: true, each: seccompType, last: seccompIsSet},
		{id: "sysctls", control: "Sysctls", reason: "forbidden sysctls", whole: sysctls},
		{id: "windowsHostProcess", control: "HostProcess", reason: "hostProcess", podToo: true, each: hostProcess},
	}
}

func (c *check) reasonFor(problems []Problem) string {
	differs := func(p Problem) bool { return p.Path[0] == "metadata" || p.Value != problems[0].Value }
	if c.reasons != "" && slices.ContainsFunc(problems[1:], differs) {
		return c.reasons
	}
	return c.reason
}

func privilegeEscalation(p *pod, h *holder) {
	const key = "allowPrivilegeEscalation"
	switch allowed, set := optional[bool](p, h.security, key); {
	case h.security == nil:
		p.require(h, securityContext, key)
	case !set:
		p.forbid(h, "nil", securityContext, key)
	case allowed:
		p.forbid(h, true, securityContext, key)
	}
}

func confinedProfile(p *pod, h *holder, key string) {
	if profile := get[doc.Object](p, h.security, key); profile != nil {
		if kind := get[string](p, profile, "type"); kind != "RuntimeDefault" && kind != "Localhost" {
			p.forbid(h, kind, securityContext, key, "type")
		}
	}
}

func appArmorType(p *pod, h *holder) { confinedProfile(p, h, "appArmorProfile") }

func appArmorAnnotations(p *pod) {
	var bad map[string]string
	for key := range p.annotations {
		if !strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/") {
			continue
		}
		if value := get[string](p, p.annotations, key); value != "" && !isConfinedAnnotation(value) {
			if bad == nil {
				bad = map[string]string{}
			}
			bad[key] = value
		}
	}
	if bad != nil {
		for _, key := range slices.Sorted(maps.Keys(bad)) {
			p.forbidAnnotation(key, bad[key])
		}
	}
}

func isConfinedAnnotation(value string) bool {
	return value == "runtime/default" || strings.HasPrefix(value, "localhost/")
}

// DefaultCapabilities are those that the baseline level lets a container add.
func DefaultCapabilities() []string {
	return []string{
		"AUDIT_WRITE", "CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "MKNOD",
		"NET_BIND_SERVICE", "SETFCAP", "SETGID", "SETPCAP", "SETUID", "SYS_CHROOT",
	}
}

func isDefaultCapability(name string) bool { return slices.Contains(DefaultCapabilities(), name) }

func (p *pod) capabilities(h *holder, key string) []any {
	return get[[]any](p, get[doc.Object](p, h.security, "capabilities"), key)
}

// forbidCapabilities records the set of those in a list that are not allowed.
func (p *pod) forbidCapabilities(h *holder, key string, allowed func(string) bool) {
	var bad []string
	for _, element := range p.capabilities(h, key) {
		if name := as[string](p, element, key); !allowed(name) {
			bad = append(bad, name)
		}
	}
	if bad != nil {
		slices.Sort(bad)
		p.forbid(h, slices.Compact(bad), securityContext, "capabilities", key)
	}
}

func addsOnly(allowed func(string) bool) func(*pod, *holder) {
	return func(p *pod, h *holder) { p.forbidCapabilities(h, "add", allowed) }
}

func dropsAll(p *pod) {
	for i := 1; i < len(p.holders); i++ {
		h := &p.holders[i]
		if dropped := p.capabilities(h, "drop"); len(dropped) == 0 {
			p.require(h, securityContext, "capabilities", "drop")
		} else if !slices.Contains(dropped, "ALL") {
			p.forbidCapabilities(h, "drop", func(string) bool { return false })
		}
	}
}

func hostNamespaces(p *pod) {
	for _, key := range [...]string{"hostNetwork", "hostPID", "hostIPC"} {
		if get[bool](p, p.spec().object, key) {
			p.forbid(p.spec(), true, key)
		}
	}
}

func hostPathVolumes(p *pod) {
	for i, volume := range get[[]any](p, p.spec().object, "volumes") {
		if source := get[doc.Object](p, as[doc.Object](p, volume, "volumes"), "hostPath"); source != nil {
			p.forbid(p.spec(), get[string](p, source, "path"), "volumes", strconv.Itoa(i), "hostPath")
		}
	}
}

// RestrictedVolumeTypes are those that the restricted level allows.
func RestrictedVolumeTypes() []string {
	return []string{"emptyDir", "configMap", "secret", "projected", "persistentVolumeClaim", "downwardAPI", "csi", "ephemeral", "image"}
}

func volumeTypes(p *pod) {
	for i, element := range get[[]any](p, p.spec().object, "volumes") {
		volume := as[doc.Object](p, element, "volumes")
		if p.sourceOf(volume, RestrictedVolumeTypes()...) != "unknown" {
			continue
		}
		source := p.sourceOf(volume, "hostPath", "gcePersistentDisk", "awsElasticBlockStore", "gitRepo", "nfs", "iscsi",
			"glusterfs", "rbd", "flexVolume", "cinder", "cephfs", "flocker", "fc", "azureFile", "vsphereVolume", "quobyte",
			"azureDisk", "photonPersistentDisk", "portworxVolume", "scaleIO", "storageos")
		p.forbid(p.spec(), nil, "volumes", strconv.Itoa(i), source)
	}
}

func (p *pod) sourceOf(volume doc.Object, candidates ...string) string {
	for _, key := range candidates {
		if get[doc.Object](p, volume, key) != nil {
			return key
		}
	}
	return "unknown"
}

func hostPorts(p *pod, h *holder) {
	for i, port := range get[[]any](p, h.object, "ports") {
		if number, _ := p.integer(as[doc.Object](p, port, "ports"), "hostPort"); number != 0 {
			p.forbid(h, number, "ports", strconv.Itoa(i), "hostPort")
		}
	}
}

func handlerHosts(p *pod, h *holder) {
	inspect := func(parent doc.Object, path ...string) {
		handler := get[doc.Object](p, parent, path[len(path)-1])
		for _, action := range [...]string{"httpGet", "tcpSocket"} {
			if host := get[string](p, get[doc.Object](p, handler, action), "host"); host != "" {
				p.forbid(h, host, doc.Path(path).Child(action, "host")...)
			}
		}
	}
	for _, probe := range probes {
		inspect(h.object, probe)
	}
	if lifecycle := get[doc.Object](p, h.object, "lifecycle"); lifecycle != nil {
		inspect(lifecycle, "lifecycle", "postStart")
		inspect(lifecycle, "lifecycle", "preStop")
	}
}

func privileged(p *pod, h *holder) {
	if get[bool](p, h.security, "privileged") {
		p.forbid(h, true, securityContext, "privileged")
	}
}

func procMount(p *pod, h *holder) {
	if kind, set := optional[string](p, h.security, "procMount"); set && kind != "Default" {
		p.forbid(h, kind, securityContext, "procMount")
	}
}

func nonRootNotFalse(p *pod, h *holder) {
	if nonRoot, set := optional[bool](p, h.security, "runAsNonRoot"); set && !nonRoot {
		p.forbid(h, false, securityContext, "runAsNonRoot")
	}
}

func nonRootIsSet(p *pod) {
	if !get[bool](p, p.spec().security, "runAsNonRoot") {
		p.requireOfContainers(securityContext, "runAsNonRoot")
	}
}

// requireOfContainers records each container whose securityContext lacks path[1].
func (p *pod) requireOfContainers(path ...string) {
	for i := 1; i < len(p.holders); i++ {
		if h := &p.holders[i]; h.security[path[1]] == nil {
			p.require(h, path...)
		}
	}
}

func runAsUser(p *pod, h *holder) {
	if user, set := p.integer(h.security, "runAsUser"); set && user == 0 {
		p.forbid(h, user, securityContext, "runAsUser")
	}
}

func seLinux(p *pod, h *holder) {
	options := get[doc.Object](p, h.security, "seLinuxOptions")
	if options == nil {
		return
	}
	switch kind := get[string](p, options, "type"); {
	case kind == "", kind == "container_t", kind == "container_init_t", kind == "container_kvm_t":
	case kind == "container_engine_t" && p.minor >= 31:
	default:
		p.forbid(h, kind, securityContext, "seLinuxOptions", "type")
	}
	for _, key := range [...]string{"user", "role"} {
		if value := get[string](p, options, key); value != "" {
			p.forbid(h, value, securityContext, "seLinuxOptions", key)
		}
	}
}

func seccompBaseline(p *pod, h *holder) {
	if p.minor >= 19 {
		seccompType(p, h)
		return
	}
	key := "seccomp.security.alpha.kubernetes.io/pod"
	if h.group != "" {
		key = "container.seccomp.security.alpha.kubernetes.io/" + h.name()
	}
	if value, set := optional[string](p, p.annotations, key); set && value != "docker/default" && !isConfinedAnnotation(value) {
		p.forbidAnnotation(key, value)
	}
}

func seccompType(p *pod, h *holder) { confinedProfile(p, h, "seccompProfile") }

// seccompIsSet speaks only if no profile is wrong.
func seccompIsSet(p *pod) {
	if len(p.found) == 0 && p.spec().security["seccompProfile"] == nil {
		p.requireOfContainers(securityContext, "seccompProfile", "type")
	}
}

func sysctls(p *pod) {
	for i, sysctl := range get[[]any](p, p.spec().security, "sysctls") {
		name := get[string](p, as[doc.Object](p, sysctl, "sysctls"), "name")
		if !slices.Contains(SafeSysctls(p.minor), name) {
			p.forbid(p.spec(), name, securityContext, "sysctls", strconv.Itoa(i), "name")
		}
	}
}

// SafeSysctls are those that the standards allow at version v1.minor.
func SafeSysctls(minor int) []string {
	safe := []string{
		"kernel.shm_rmid_forced", "net.ipv4.ip_local_port_range", "net.ipv4.tcp_syncookies",
		"net.ipv4.ping_group_range", "net.ipv4.ip_unprivileged_port_start",
	}
	if minor >= 27 {
		safe = append(safe, "net.ipv4.ip_local_reserved_ports")
	}
	if minor >= 29 {
		safe = append(safe, "net.ipv4.tcp_keepalive_time", "net.ipv4.tcp_fin_timeout", "net.ipv4.tcp_keepalive_intvl", "net.ipv4.tcp_keepalive_probes")
	}
	if minor >= 32 {
		safe = append(safe, "net.ipv4.tcp_rmem", "net.ipv4.tcp_wmem")
	}
	return safe
}

func hostProcess(p *pod, h *holder) {
	if get[bool](p, get[doc.Object](p, h.security, "windowsOptions"), "hostProcess") {
		p.forbid(h, true, securityContext, "windowsOptions", "hostProcess")
	}
}
