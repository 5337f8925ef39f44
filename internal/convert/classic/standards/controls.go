package standards

import (
	"strings"

	"sanmon.dev/sanmon/internal/convert/classic/compare"
	"sanmon.dev/sanmon/internal/convert/expr"
	"sanmon.dev/sanmon/internal/podsecurity"
)

type control struct {
	name, demand          string
	restricted, linuxOnly bool
	allows                func(pod) *expr.Expr
}

func controls() []control {
	inContainers := func(field string, allowed ...any) func(pod) *expr.Expr {
		return func(p pod) *expr.Expr {
			return p.containers(func(h holder) *expr.Expr { return h.only(field, allowed...) })
		}
	}
	return []control{
		{name: "HostProcess", demand: "windowsOptions.hostProcess must not be true", allows: hostProcess},
		{name: "Host Namespaces", demand: "hostNetwork, hostPID and hostIPC must not be true", allows: hostNamespaces},
		{name: "Privileged Containers", demand: "privileged must not be true", allows: inContainers("securityContext.privileged", false)},
		{name: "Capabilities", demand: "only the default capabilities may be added", allows: addsOnly(podsecurity.DefaultCapabilities()...)},
		{name: "HostPath Volumes", demand: "no volume may be a hostPath", allows: hostPaths},
		{name: "Host Ports", demand: "hostPort must not be set", allows: hostPorts},
		{name: "Host Probes", demand: "probes and lifecycle handlers must not name a host", allows: handlerHosts},
		{name: "AppArmor", demand: "the profile must be RuntimeDefault or Localhost", allows: appArmor},
		{name: "SELinux", demand: "user and role must not be set, and type must be one for containers", allows: seLinux},
		{name: "/proc Mount Type", demand: "procMount must be Default", allows: inContainers("securityContext.procMount", "Default")},
		{name: "Seccomp", demand: "the profile must not be Unconfined", allows: seccomp},
		{name: "Sysctls", demand: "only the safe sysctls may be set", allows: sysctls},
		{name: "Volume Types", demand: "volumes must be of the types that need no privilege", restricted: true, allows: volumeTypes},
		{name: "Privilege Escalation", demand: "every container must set allowPrivilegeEscalation to false", restricted: true, linuxOnly: true, allows: escalation},
		{name: "Running as Non-root", demand: "the Pod or every container must set runAsNonRoot to true, and none to false", restricted: true, allows: nonRoot},
		{name: "Running as Non-root user", demand: "runAsUser must not be 0", restricted: true, allows: nonRootUser},
		{name: "Seccomp", demand: "the Pod or every container must have the profile RuntimeDefault or Localhost", restricted: true, linuxOnly: true, allows: seccompIsSet},
		{name: "Capabilities", demand: "every container must drop ALL", restricted: true, linuxOnly: true, allows: dropsAll},
		{name: "Capabilities", demand: "only NET_BIND_SERVICE may be added", restricted: true, linuxOnly: true, allows: addsOnly("NET_BIND_SERVICE")},
	}
}

func hostProcess(p pod) *expr.Expr {
	return p.everywhere(func(h holder) *expr.Expr { return h.only("securityContext.windowsOptions.hostProcess", false) })
}

func hostNamespaces(p pod) *expr.Expr {
	return expr.And(p.own().only("hostNetwork", false), p.own().only("hostPID", false), p.own().only("hostIPC", false))
}

func addsOnly(allowed ...string) func(pod) *expr.Expr {
	const field = "securityContext.capabilities.add"
	return func(p pod) *expr.Expr {
		return p.containers(func(h holder) *expr.Expr {
			allowedOr := func(patterns []string) *expr.Expr {
				return h.each(field, func(name *expr.Expr) *expr.Expr {
					return expr.Or(expr.In(name, expr.Lit(allowed)), compare.Wildcards(name, patterns))
				})
			}
			return expr.Or(allowedOr(nil), h.excused(field, allowedOr))
		})
	}
}

func dropsAll(p pod) *expr.Expr {
	const field = "securityContext.capabilities.drop"
	return p.containers(func(h holder) *expr.Expr {
		return expr.Or(expr.In(expr.Lit("ALL"), h.at(field).Or(expr.List())), h.excused(field, func(patterns []string) *expr.Expr {
			return h.each(field, func(name *expr.Expr) *expr.Expr { return compare.Wildcards(name, patterns) })
		}))
	})
}

func hostPaths(p pod) *expr.Expr {
	return p.own().each("volumes", func(volume *expr.Expr) *expr.Expr {
		source := volume.Field("hostPath")
		return expr.Or(expr.Not(source.Present()), p.own().excused("volumes[*].hostPath", among(source.Field("path").Value())))
	})
}

func hostPorts(p pod) *expr.Expr {
	return p.containers(func(h holder) *expr.Expr {
		return h.each("ports", func(port *expr.Expr) *expr.Expr {
			number := port.Field("hostPort")
			return expr.Or(expr.Eq(number.Or(expr.Lit(0)), expr.Lit(0)), h.excused("ports[*].hostPort", among(number.Value())))
		})
	})
}

func handlerHosts(p pod) *expr.Expr {
	return p.containers(func(h holder) *expr.Expr {
		var tests []*expr.Expr
		for _, handler := range []string{"livenessProbe", "readinessProbe", "startupProbe", "lifecycle.postStart", "lifecycle.preStop"} {
			tests = append(tests, h.only(handler+".httpGet.host", ""), h.only(handler+".tcpSocket.host", ""))
		}
		return expr.And(tests...)
	})
}

func confined(p pod, profile string) *expr.Expr {
	return p.everywhere(func(h holder) *expr.Expr {
		return h.only("securityContext."+profile+".type", "RuntimeDefault", "Localhost")
	})
}

// annotated demands that the annotations whose keys match have one of the allowed values.
func annotated(p pod, keys, allowed []string) *expr.Expr {
	return expr.All(p.annotations.Or(expr.Map()), "key", func(key *expr.Expr) *expr.Expr {
		value := p.annotations.At(key).Value()
		tests := []*expr.Expr{expr.Not(compare.Wildcards(key, keys)), compare.Wildcards(value, allowed), p.own().excused("metadata.", among(value))}
		for _, e := range p.exclusions {
			if name, ok := strings.CutPrefix(e.RestrictedField, "metadata.annotations["); ok {
				tests = append(tests, expr.And(compare.Wildcard(key, expr.Lit(strings.TrimSuffix(name, "]"))), p.own().excused(e.RestrictedField, among(value))))
			}
		}
		return expr.Or(tests...)
	})
}

func appArmor(p pod) *expr.Expr {
	return expr.And(confined(p, "appArmorProfile"),
		annotated(p, []string{"container.apparmor.security.beta.kubernetes.io/*"}, []string{"", "runtime/default", "localhost/*"}))
}

func seLinux(p pod) *expr.Expr {
	const options = "securityContext.seLinuxOptions."
	types := []any{"", "container_t", "container_init_t", "container_kvm_t"}
	if p.minor >= 31 {
		types = append(types, "container_engine_t")
	}
	return p.everywhere(func(h holder) *expr.Expr {
		return expr.And(h.only(options+"type", types...), h.only(options+"user", ""), h.only(options+"role", ""))
	})
}

func seccomp(p pod) *expr.Expr {
	if p.minor >= 19 {
		return confined(p, "seccompProfile")
	}
	return annotated(p, []string{"seccomp.security.alpha.kubernetes.io/pod", "container.seccomp.security.alpha.kubernetes.io/*"},
		[]string{"docker/default", "runtime/default", "localhost/*"})
}

func seccompIsSet(p pod) *expr.Expr {
	const field = "securityContext.seccompProfile"
	return expr.And(expr.Or(expr.Lit(p.minor >= 19), confined(p, "seccompProfile")),
		expr.Or(p.own().at(field).Present(), p.containers(func(h holder) *expr.Expr { return h.set(field, field+".type") })))
}

func sysctls(p pod) *expr.Expr {
	return p.own().each("securityContext.sysctls", func(sysctl *expr.Expr) *expr.Expr {
		name := sysctl.Field("name").Value()
		return expr.Or(expr.In(name, expr.Lit(podsecurity.SafeSysctls(p.minor))), p.own().excused("securityContext.sysctls[*].name", among(name)))
	})
}

func volumeTypes(p pod) *expr.Expr {
	return p.own().each("volumes", func(volume *expr.Expr) *expr.Expr {
		return expr.All(volume, "field", func(field *expr.Expr) *expr.Expr {
			tests := []*expr.Expr{expr.In(field, expr.Lit(append([]string{"name"}, podsecurity.RestrictedVolumeTypes()...))), p.own().excused("volumes", nil)}
			for _, e := range p.exclusions {
				if source, ok := strings.CutPrefix(e.RestrictedField, "spec.volumes[*]."); ok {
					tests = append(tests, expr.And(expr.Eq(field, expr.Lit(source)), p.own().excused("volumes[*]."+source, nil)))
				}
			}
			return expr.Or(tests...)
		})
	})
}

func escalation(p pod) *expr.Expr {
	const field = "securityContext.allowPrivilegeEscalation"
	return p.containers(func(h holder) *expr.Expr {
		allowed := h.at(field)
		return expr.Or(expr.Not(allowed.Or(expr.Lit(true))), h.excused(field, func(patterns []string) *expr.Expr {
			return expr.Or(expr.Not(h.at("securityContext").Present()), among(expr.If(allowed.Present(), expr.Lit("true"), expr.Lit("nil")))(patterns))
		}))
	})
}

func nonRoot(p pod) *expr.Expr {
	const field = "securityContext.runAsNonRoot"
	return expr.And(p.everywhere(func(h holder) *expr.Expr { return h.only(field, true) }),
		expr.Or(p.own().at(field).Or(expr.Lit(false)), p.containers(func(h holder) *expr.Expr { return h.set(field, field) })))
}

func nonRootUser(p pod) *expr.Expr {
	const field = "securityContext.runAsUser"
	return p.everywhere(func(h holder) *expr.Expr {
		return expr.Or(expr.Ne(h.at(field).Or(expr.Lit(1)), expr.Lit(0)), h.excused(field, among(expr.Lit(0))))
	})
}
