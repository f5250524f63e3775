if #ARGV[1] > #'cluster' then
  local mode, sent = string.match(ARGV[1], '^(%a+) (.*)$')
  if sent ~= KEYS[1] then
    return redis.error_reply('KEYCHANGED on the way')
  end
  ARGV[1] = mode
end
