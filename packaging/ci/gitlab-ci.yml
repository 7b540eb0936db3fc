# Add this job to .gitlab-ci.yml, and copy sonde-gate to ci/. Change `make` and `./benchmark` to
# yours. Set the CI/CD variable SONDE_DEB to the address of Sonde's .deb.
performance:
  image: buildpack-deps:bookworm
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  before_script:
    - curl -fsSL -o /tmp/sonde.deb "$SONDE_DEB"
    - apt-get update
    - apt-get install -y /tmp/sonde.deb
  script:
    - ci/sonde-gate "$CI_MERGE_REQUEST_DIFF_BASE_SHA" make ./benchmark
  artifacts:
    when: always
    paths:
      - sonde-report/*.html
