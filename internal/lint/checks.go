package lint

import "slices"

// Check names a sort of finding. Users silence findings by these names.
type Check string

// The checks.
const (
	LoadError        Check = "load-error"
	LoadWarning      Check = "load-warning"
	UnknownKind      Check = "unknown-kind"
	UnknownField     Check = "unknown-field"
	NeverMatches     Check = "never-matches"
	NeverFails       Check = "never-fails"
	Unbound          Check = "unbound"
	MissingParameter Check = "missing-parameter"
	InitContainers   Check = "init-containers"
	Deprecated       Check = "deprecated"

	MatchQuirk     Check = "match-quirk"
	AutogenQuirk   Check = "autogen-quirk"
	PatternQuirk   Check = "pattern-quirk"
	ConditionQuirk Check = "condition-quirk"
	CELQuirk       Check = "cel-quirk"
	RegoQuirk      Check = "rego-quirk"
	MutationQuirk  Check = "mutation-quirk"
	ImageQuirk     Check = "image-quirk"

	PrivilegedWrite  Check = "privileged-write"
	WildcardMatch    Check = "wildcard-match"
	FailOpen         Check = "fail-open"
	ShadowDenies     Check = "shadow-denies"
	MutationConflict Check = "mutation-conflict"
	NeverSettles     Check = "never-settles"
	SecretSync       Check = "secret-sync"
)

// Severity tells a policy that does not do what it says from one that does something dangerous.
type Severity string

// The severities.
const (
	Mistake Severity = "mistake"
	Risk    Severity = "risk"
)

type description struct {
	severity Severity
	title    string
}

func catalogue() map[Check]description {
	return map[Check]description{
		LoadError:        {Mistake, "The policy does not load"},
		LoadWarning:      {Mistake, "The policy loads with a warning"},
		UnknownKind:      {Mistake, "A kind or resource that does not exist"},
		UnknownField:     {Mistake, "A field that the schema does not have"},
		NeverMatches:     {Mistake, "A rule that no request can match"},
		NeverFails:       {Mistake, "A check that no object can fail"},
		Unbound:          {Mistake, "A constraint, template, policy or binding without its other half"},
		MissingParameter: {Mistake, "Rego that allows when a parameter is missing"},
		InitContainers:   {Mistake, "Containers are checked, and init containers are not"},
		Deprecated:       {Mistake, "A kind or version that is deprecated or no longer served"},
		MatchQuirk:       {Mistake, "A match that selects other requests than it seems to"},
		AutogenQuirk:     {Mistake, "Kyverno's autogen is turned off, or changes a rule's meaning"},
		PatternQuirk:     {Mistake, "A Kyverno pattern that means something else than it seems to"},
		ConditionQuirk:   {Mistake, "A Kyverno condition that means something else than it seems to"},
		CELQuirk:         {Mistake, "CEL that its engine runs differently than it seems to"},
		RegoQuirk:        {Mistake, "Rego that Gatekeeper runs differently than it seems to"},
		MutationQuirk:    {Mistake, "A mutation that changes something else than it seems to"},
		ImageQuirk:       {Mistake, "A default of verifyImages that works against the rule"},
		PrivilegedWrite:  {Risk, "A rule that writes RBAC, service accounts or webhooks"},
		WildcardMatch:    {Risk, "A rule that matches every kind"},
		FailOpen:         {Risk, "An enforcing policy that admits when it cannot decide"},
		ShadowDenies:     {Risk, "A binding that only warns or audits, and can still deny"},
		MutationConflict: {Risk, "Mutations whose order decides a value"},
		NeverSettles:     {Risk, "A mutation that changes its own result again"},
		SecretSync:       {Risk, "Secrets are copied or cached"},
	}
}

// Names lists the checks.
func Names() (names []string) {
	for check := range catalogue() {
		names = append(names, string(check))
	}
	slices.Sort(names)
	return names
}
