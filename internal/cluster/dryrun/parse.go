package dryrun

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"sanmon.dev/sanmon/internal/lazyregexp"
	"sanmon.dev/sanmon/internal/policy"
)

// A policy's message may quote the object, so each pattern holds on to the start of the text.
var (
	webhookDenial  = lazyregexp.New(`(?s)^admission webhook "([^"]+)" (?:denied the request:? ?(.*)|(does not support dry run))`)
	webhookFailure = lazyregexp.New(`(?s)^Internal error occurred: failed calling webhook "([^"]+)": (.*)`)
	nativeDenial   = lazyregexp.New(`(?s)^\S+ (?:".*?" )?is forbidden: (ValidatingAdmissionPolicy|policy) ['"]([^'"]+)['"](?: with binding ['"]([^'"]+)['"])? denied request: (.*)`)
	nativeWarning  = lazyregexp.New(`(?s)^Validation failed for ValidatingAdmissionPolicy '([^']+)' with binding '([^']+)': (.*)`)

	classicHeading = lazyregexp.New(`\s*resource \S* was blocked due to the following policies\s*\n`)
	// A policy's name may hold dots, and so may a rule's. The last is taken for the one between them.
	classicWarning = lazyregexp.New(`(?s)^policy ([a-z0-9.-]+)\.([^.:]+): (.*)`)
	classicPass    = lazyregexp.New(`^(?:[Vv]alidation rule '.*' (?:anyPattern\[\d+\] )?passed\.?|rule passed)$`)
	// Kyverno separates its policies by semicolons.
	opening = lazyregexp.New(`(?:^|\n)\[([a-z0-9][a-z0-9.-]*)\] |(?:^|\n|; )Policy ([a-z0-9][a-z0-9.-]*) (failed|error): `)
)

// Denials returns who refused a request, given the message of kube-apiserver's status. It is nobody if admission control did not.
func Denials(message string) []Voice {
	if found := nativeDenial().FindStringSubmatch(message); found != nil {
		if found[1] == "policy" {
			return []Voice{NewVoice(policy.MAP, found[2], found[3], policy.ActionDeny, found[4]).Failed()}
		}
		return []Voice{NewVoice(policy.VAP, found[2], found[3], policy.ActionDeny, found[4])}
	}
	if found := webhookFailure().FindStringSubmatch(message); found != nil {
		return []Voice{{Webhook: found[1], Decision: policy.Error, Action: policy.ActionDeny, Reason: policy.EvaluatorUnavailable, Message: found[2]}}
	}
	found := webhookDenial().FindStringSubmatch(message)
	switch {
	case found == nil:
		return nil
	case found[3] != "":
		return []Voice{{Webhook: found[1], Decision: policy.Error, Action: policy.ActionDeny, Reason: policy.EvaluatorUnavailable, Message: found[3]}}
	}
	var voices []Voice
	if EngineOf(found[1]) != "" {
		voices = engineDenials(found[2])
	}
	if len(voices) == 0 {
		voices = []Voice{NewVoice("", "", "", policy.ActionDeny, found[2])}
	}
	for i := range voices {
		voices[i].Webhook = found[1]
	}
	return voices
}

func engineDenials(text string) []Voice {
	at := classicHeading().FindStringIndex(text)
	var messages map[string]map[string]string
	if at == nil || yaml.Unmarshal([]byte(text[at[1]:]), &messages) != nil {
		return listed(text, policy.ActionDeny)
	}
	voices := listed(text[:at[0]], policy.ActionDeny)
	for _, name := range slices.Sorted(maps.Keys(messages)) {
		for _, rule := range slices.Sorted(maps.Keys(messages[name])) {
			voices = append(voices, NewVoice(policy.Kyverno, name, rule, policy.ActionDeny, messages[name][rule]))
		}
	}
	return voices
}

// listed reads the messages of constraints and of Kyverno's CEL policies. Each runs up to the next.
func listed(text string, action policy.Action) (voices []Voice) {
	openings := opening().FindAllStringSubmatchIndex(text, -1)
	for i, at := range openings {
		end := len(text)
		if i+1 < len(openings) {
			end = openings[i+1][0]
		}
		message := strings.TrimSpace(text[at[1]:end])
		switch {
		case at[2] >= 0:
			voices = append(voices, NewVoice(policy.GatekeeperRego, text[at[2]:at[3]], "", action, message))
		case text[at[6]:at[7]] == "error":
			voices = append(voices, NewVoice(policy.KyvernoCEL, text[at[4]:at[5]], "", action, message).Failed())
		default:
			voices = append(voices, NewVoice(policy.KyvernoCEL, text[at[4]:at[5]], "", action, message))
		}
	}
	return voices
}

// Warning returns who sent a warning, if it is in the words of a known engine.
func Warning(text string) (Voice, bool) {
	if found := nativeWarning().FindStringSubmatch(text); found != nil {
		return NewVoice(policy.VAP, found[1], found[2], policy.ActionWarn, found[3]), true
	}
	if found := classicWarning().FindStringSubmatch(text); found != nil {
		// With emitWarning, Kyverno also tells of the rules that passed.
		return NewVoice(policy.Kyverno, found[1], found[2], policy.ActionWarn, found[3]), !classicPass().MatchString(found[3])
	}
	if at := opening().FindStringIndex(text); at != nil && at[0] == 0 {
		return listed(text, policy.ActionWarn)[0], true
	}
	return Voice{}, false
}
