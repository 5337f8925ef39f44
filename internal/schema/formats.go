package schema

import (
	"encoding/base64"
	"fmt"
	"math"
	"net/netip"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"sanmon.dev/sanmon/internal/schedule"
)

type format struct {
	faults   func(value any) []string
	examples []any
}

// text is a format of strings.
func text(faults func(string) []string, examples ...any) *format {
	return &format{func(value any) []string { return faults(fmt.Sprint(value)) }, examples}
}

// must is a format of the strings that pass a test.
func must(be string, test func(string) bool, examples ...any) *format {
	return text(func(s string) []string { return unless(test(s), "must be "+be) }, examples...)
}

func matching(be, pattern string, examples ...any) *format {
	return must(be, regexp.MustCompile("^(?:"+pattern+")$").MatchString, examples...)
}

func parsed[T any](be string, parse func(string) (T, error), examples ...any) *format {
	return must(be, func(s string) bool { _, err := parse(s); return err == nil }, examples...)
}

func timestamp(layout, example string) *format {
	return parsed("a time like "+example, func(s string) (time.Time, error) { return time.Parse(layout, s) }, example)
}

func shortName(limit int) *format {
	return must(fmt.Sprintf("a DNS name of up to %d characters", limit), func(s string) bool {
		return len(s) <= limit && len(validation.IsDNS1123Subdomain(s)) == 0
	}, "example", "other")
}

// share is a number of Pods, or a percentage of them up to a limit.
func share(limit uint64) *format {
	return &format{func(value any) []string {
		if number, ok := value.(int64); ok {
			return unless(number >= 0 && number <= math.MaxInt32, "must not be negative")
		}
		digits, ok := strings.CutSuffix(fmt.Sprint(value), "%")
		percent, err := strconv.ParseUint(digits, 10, 31)
		return unless(ok && err == nil && percent <= limit, fmt.Sprintf("must be an integer or a percentage up to %d%%", limit))
	}, []any{int64(1), int64(0), "25%", "100%"}}
}

func quantity(be string, leastSign int, examples ...any) *format {
	return &format{func(value any) []string {
		amount, _ := QuantityOf(value)
		return unless(amount.Sign() >= leastSign, "must be "+be)
	}, examples}
}

var formats = sync.OnceValue(func() map[string]*format {
	const (
		label      = `[a-z0-9]([-a-z0-9]*[a-z0-9])?`
		compute    = `cpu|memory|ephemeral-storage|hugepages-(2Mi|1Gi)`
		sysctlPart = `[a-z0-9]([-_a-z0-9]*[a-z0-9])?`
		metadata   = `metadata\.(name|namespace|uid|(labels|annotations)\['(` + label + `(\.` + label + `)*/)?` + label + `'\])`
	)
	resourceName := func(standard string) *format {
		isStandard := regexp.MustCompile("^(" + standard + ")$").MatchString
		return must("a standard resource, or one with a domain", func(s string) bool {
			return isStandard(s) || strings.Contains(s, "/") && len(validation.IsQualifiedName(s)) == 0
		}, "cpu", "memory", "ephemeral-storage", "example.com/device")
	}
	return map[string]*format{
		"label":      text(validation.IsDNS1123Label, "example", "other"),
		"label1035":  text(validation.IsDNS1035Label, "example", "other"),
		"subdomain":  text(validation.IsDNS1123Subdomain, "example", "example.com"),
		"qualified":  text(validation.IsQualifiedName, "app", "example.com/key"),
		"anyCase":    text(func(s string) []string { return validation.IsQualifiedName(strings.ToLower(s)) }, "example", "example.com/key"),
		"labelValue": text(validation.IsValidLabelValue, "example", "other"),
		"portName":   text(validation.IsValidPortName, "http", "metrics"),
		"envName":    text(validation.IsRelaxedEnvVarName, "EXAMPLE", "OTHER"),
		"configKey":  text(validation.IsConfigMapKey, "example", "config.yaml"),
		"header":     text(validation.IsHTTPHeaderName, "Accept"),
		"driver":     text(func(s string) []string { return validation.IsDNS1123Subdomain(strings.ToLower(s)) }, "example.com"),
		"host":       must("a DNS name, perhaps after *.", isHost, "example.com", "*.example.com"),
		"domainPath": must("a path after a domain", func(s string) bool { return len(validation.IsDomainPrefixedPath(nil, s)) == 0 }, "example.com/controller"),
		"finalizer": must("a standard finalizer, or one with a domain", func(s string) bool {
			return slices.Contains([]string{"kubernetes", "orphan", "foregroundDeletion"}, s) || strings.Contains(s, "/") && len(validation.IsQualifiedName(s)) == 0
		}, "example.com/finalizer"),
		"segment":  must("usable as one segment of a URL", func(s string) bool { return s != "" && s != "." && s != ".." && !strings.ContainsAny(s, "/%") }, "example", "system:example"),
		"nonEmpty": must("more than white space", func(s string) bool { return strings.TrimSpace(s) != "" }, "example", "other"),
		"trimmed":  must("neither empty nor surrounded by space", func(s string) bool { return s != "" && strings.TrimSpace(s) == s }, "example", "other"),

		"path":         must("a path without ..", staysInside, "/example", "/"),
		"relativePath": must("a relative path without ..", func(s string) bool { return !path.IsAbs(s) && staysInside(s) }, "example", "a/b"),
		"filePath": must("a relative path without ..", func(s string) bool {
			return s != "" && !path.IsAbs(s) && staysInside(s) && !strings.HasPrefix(s, "..")
		}, "example", "a/b"),
		"absolutePath": must("an absolute path", path.IsAbs, "/example", "/"),

		"ip": parsed("an IP address", netip.ParseAddr, "192.0.2.1", "10.0.0.1"),
		"unicastIP": must("an IP address that is not unspecified, loopback or link-local", func(s string) bool {
			ip, err := netip.ParseAddr(s)
			return err == nil && !ip.IsUnspecified() && !ip.IsLoopback() && !ip.IsLinkLocalUnicast() && !ip.IsLinkLocalMulticast()
		}, "192.0.2.1", "10.0.0.1"),
		"cidr": parsed("a CIDR range", netip.ParsePrefix, "10.0.0.0/8", "10.1.0.0/16", "0.0.0.0/0"),
		"port": {func(value any) []string {
			if number, ok := value.(int64); ok {
				return validation.IsValidPortNum(int(number))
			}
			return validation.IsValidPortName(fmt.Sprint(value))
		}, []any{int64(80), "http"}},

		"amount":            quantity("zero or more", 0, "1", "100m", "1Gi"),
		"positive":          quantity("more than zero", 1, "1Gi", "1"),
		"share":             share(100),
		"surge":             share(math.MaxInt32),
		"containerResource": resourceName(compute),
		"quotaResource": resourceName(`(requests\.)?(` + compute + `)|limits\.(cpu|memory|ephemeral-storage)|requests\.storage|pods|services(\.nodeports|\.loadbalancers)?|` +
			`replicationcontrollers|resourcequotas|secrets|configmaps|persistentvolumeclaims`),
		"limitResource": resourceName(compute + "|storage"),

		"sysctl":        matching("a sysctl name", `(`+sysctlPart+`[./])*`+sysctlPart, "kernel.shm_rmid_forced", "kernel.msgmax", "net.ipv4.tcp_syncookies"),
		"envField":      matching("a field that a variable can hold", metadata+`|spec\.(nodeName|serviceAccountName)|status\.(host|pod)IPs?`, "metadata.name", "spec.nodeName"),
		"volumeField":   matching("a field that a file can hold", metadata+`|metadata\.(labels|annotations)`, "metadata.name", "metadata.labels"),
		"apiVersion":    matching("a version, perhaps after a group", `([^/]+/)?[^/]+`, "apps/v1", "v1"),
		"iqn":           matching("an iSCSI name", `iqn\.\d{4}-\d{2}\.[[:alnum:].-]+:[^,;*&$|\s]+`, "iqn.2001-04.com.example:disk"),
		"hostAndPort":   matching("host:port", `[^:,\[\]]+:\d+`, "example.com:7861"),
		"namePrefix":    matching("the start of a name", `[a-z][-a-z0-9]{0,40}`, "example-"),
		"jobName":       shortName(63),
		"cronJobName":   shortName(52),
		"className":     matching("empty or a DNS name", `|`+label+`(\.`+label+`)*`, "example", ""),
		"clusterIP":     matching("None: which addresses are free depends on the cluster", `None`, "None"),
		"optionalLabel": matching("empty or a DNS label", `|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?`, "example", ""),
		"dottedName":    text(func(s string) []string { return validation.IsDNS1123Subdomain(strings.TrimSuffix(s, ".")) }, "example.com"),
		"webhookName": text(func(s string) []string {
			return append(validation.IsDNS1123Subdomain(s), unless(strings.Count(s, ".") > 1, "must have three parts")...)
		}, "check.example.com"),
		"diskURI":     matching("an https URL", `https://.*`, "https://example.com/disk.vhd"),
		"httpsURL":    matching("an https URL", `https://`+label+`(\.`+label+`)*(:\d+)?(/[-\w./]*)?`, "https://example.com/example"),
		"windowsUser": matching("a Windows user", `(\w[\w -]{0,14}\\)?\w[\w .-]{0,100}`, "ContainerUser", "ContainerAdministrator"),
		"schedule":    must("a cron schedule without a time zone", isSchedule, "0 * * * *", "@daily"),
		"timeZone":    parsed("a time zone", loadZone, "UTC"),
		"base64":      parsed("base64", base64.StdEncoding.DecodeString, "ZXhhbXBsZQ=="),
		"time":        timestamp(time.RFC3339, "2024-01-01T00:00:00Z"),
		"microTime":   timestamp(metav1.RFC3339Micro, "2024-01-01T00:00:00.000000Z"),
	}
})

func staysInside(s string) bool { return !slices.Contains(strings.Split(s, "/"), "..") }

func isHost(s string) bool {
	return len(validation.IsDNS1123Subdomain(strings.TrimPrefix(s, "*."))) == 0
}

func isSchedule(s string) bool {
	if strings.Contains(s, "TZ") {
		return false
	}
	_, err := schedule.Standard(s)
	return err == nil
}

func loadZone(name string) (*time.Location, error) {
	if name == "" || strings.EqualFold(name, "Local") {
		return nil, fmt.Errorf("%q depends on the machine", name)
	}
	return time.LoadLocation(name)
}
