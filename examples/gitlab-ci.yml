# Copy into .gitlab-ci.yml, and set the CI/CD variable ASYNCLINT_URL to asynclint's Git URL.
asynclint:
  stage: test
  image: python:3.14
  before_script:
    - pip install "git+$ASYNCLINT_URL"
  script:
    - asynclint check kernels --source-locations --format gitlab -o gl-code-quality.json --fail-on never
    # The same findings for the job's log and status. This run comes from the cache.
    - asynclint check kernels
  artifacts:
    when: always
    reports:
      codequality: gl-code-quality.json
