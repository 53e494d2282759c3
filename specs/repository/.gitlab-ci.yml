# Set the CI/CD variable TRAFSPEC_DEB to the URL of your trafspec package, and add a nightly pipeline schedule.

.without-a-lab:
  image: debian:bookworm
  before_script:
    - apt-get update
    - apt-get install -y ca-certificates curl git
    - curl -fsSL -o /tmp/trafspec.deb "$TRAFSPEC_DEB"
    - apt-get install -y --no-install-recommends /tmp/trafspec.deb

smoke:
  extends: .without-a-lab
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  script:
    - trafspec fmt --check .
    - trafspec check .
    - trafspec run products --tag smoke --junit results.xml
  artifacts:
    when: always
    reports:
      junit: results.xml

# `diff` exits with 1 for a change, which is for the reviewer to judge.
review:
  extends: .without-a-lab
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - git fetch origin "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - git worktree add --force .base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
    - trafspec diff .base/products products || test $? = 1

# A lab file can run commands, so this job never runs for a merge request.
nightly:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  parallel:
    matrix:
      - { PRODUCT: edge, LAB: bench }
      - { PRODUCT: core, LAB: rack }
  tags: [$LAB]
  resource_group: lab-$LAB
  script:
    - if test -f "baselines/$PRODUCT.json"; then BASELINE="--baseline baselines/$PRODUCT.json"; fi
    - trafspec run "products/$PRODUCT.traf" --lab "labs/$LAB.toml" $BASELINE --json results.json --junit results.xml --html report.html
  artifacts:
    when: always
    paths: [results.json, report.html]
    reports:
      junit: results.xml
